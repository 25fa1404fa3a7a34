"""Unedited models of the transformers library, small and with random weights."""

import runpy
from pathlib import Path

import pytest
import torch
import transformers
from support import host_calls, to_static
from support.tensors import assert_same

EXAMPLE = Path(__file__).parents[3] / "examples" / "distilgpt2.py"
SMALL = {"vocab_size": 12, "hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
DECODERS = {
    "gpt2": lambda: transformers.GPT2LMHeadModel(
        transformers.GPT2Config(**SMALL, bos_token_id=0, eos_token_id=0, initializer_range=1.0)
    ),
    "llama": lambda: transformers.LlamaForCausalLM(
        transformers.LlamaConfig(
            **SMALL, intermediate_size=8, num_key_value_heads=1, initializer_range=1.0
        )
    ),
}


def tokens(batch, length):
    return torch.randint(1, 12, (batch, length), generator=torch.Generator().manual_seed(length))


@pytest.mark.parametrize("name", DECODERS)
def test_the_decoding_example(name):
    example = runpy.run_path(str(EXAMPLE))
    torch.manual_seed(0)
    model, prompts = DECODERS[name]().eval(), [tokens(1, length) for length in (1, 2, 3, 5, 8)]
    model.config.eos_token_id = model(prompts[1]).logits[0, -1].argmax().item()
    eager = example["make_decoder"](model, 6)
    assert len({eager(prompt).size(1) - prompt.size(1) for prompt in prompts}) > 1
    exported = example["export"](eager)
    for prompt in prompts:
        assert_same(exported(prompt), eager(prompt))


def test_an_encoder_runs_and_trains():
    model = transformers.BertForSequenceClassification(
        transformers.BertConfig(**SMALL, intermediate_size=8)
    )
    static = to_static(model)
    for batch, length in ((2, 5), (3, 4), (1, 1)):
        inputs = {"input_ids": tokens(batch, length), "labels": torch.zeros(batch).long()}
        inputs["attention_mask"] = (inputs["input_ids"] != 3).long()
        outcomes = []
        for function in (static, model):
            torch.manual_seed(0)
            output = function(**inputs)
            outcomes.append((output, torch.autograd.grad(output.loss, list(model.parameters()))))
        assert_same(*outcomes)
    assert not host_calls(static.eval().program(tokens(2, 5)))
