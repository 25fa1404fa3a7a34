"""Unedited transformers models, tiny and with random weights, as one ONNX graph each."""

import onnx
import pytest
import torch
from support.torch_onnx_runs import check
from torch import nn

transformers = pytest.importorskip("transformers")

# No op of these may be narrowed to some sizes, or lack a kernel.
pytestmark = pytest.mark.filterwarnings("error:(The model holds|ONNX Runtime has no)")

SIZES = {"vocab_size": 12, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
PROMPTS = [torch.tensor([row]) for row in ([3], [4, 5], [6, 7, 8, 9, 3], [1, 10, 11])]


class Greedy(nn.Module):
    def __init__(self, model, use_cache):
        super().__init__()
        self.model, self.use_cache, self.end = model, use_cache, None

    def forward(self, tokens):
        cache, new = None, tokens
        for _ in range(6):
            output = self.model(new, cache=cache, use_cache=self.use_cache)
            token = output.logits[:, -1].argmax(-1, keepdim=True)
            tokens = torch.cat([tokens, token], dim=1)
            cache, new = (output.cache, token) if self.use_cache else (None, tokens)
            if token.item() == self.end:
                break
        return tokens


@pytest.mark.parametrize(
    ("kind", "options", "use_cache"),
    [
        ("gpt2", {"bos_token_id": 0, "eos_token_id": 0}, False),
        ("llama", {"intermediate_size": 8, "num_key_value_heads": 2}, True),
    ],
)
def test_greedy_decoding(kind, options, use_cache):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, initializer_range=0.5, **SIZES, **options)
    greedy = Greedy(transformers.AutoModelForCausalLM.from_config(config), use_cache).eval()
    greedy.end = greedy(PROMPTS[1])[0, -4].item()
    assert len({greedy(prompt).numel() - prompt.numel() for prompt in PROMPTS}) > 1
    assert onnx.printer.to_text(check(greedy, PROMPTS)).count("= Loop ")


def test_an_encoder_with_padding():
    torch.manual_seed(0)
    model = transformers.BertModel(transformers.BertConfig(intermediate_size=8, **SIZES)).eval()
    masks = [[[1]], [[1, 1, 1]], [[1, 1, 1, 1], [1, 1, 0, 0], [0, 0, 0, 0]]]
    check(model, [(torch.randint(12, mask.shape), mask) for mask in map(torch.tensor, masks)])


TOKENS = {"eos_token_id": 1, "bos_token_id": 2, "pad_token_id": 0, "vocab_size": 12}


@pytest.mark.parametrize("is_decoder_only", [True, False])
def test_generate(is_decoder_only):
    torch.manual_seed(0)
    if is_decoder_only:
        config = transformers.GPT2Config(
            n_embd=8, n_layer=1, n_head=2, initializer_range=0.5, **TOKENS
        )
        model = transformers.GPT2LMHeadModel(config).eval()
    else:
        sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
        config = transformers.T5Config(
            decoder_start_token_id=0, initializer_factor=5.0, **sizes, **TOKENS
        )
        model = transformers.T5ForConditionalGeneration(config).eval()

    def generate(ids, mask):
        options = {"max_new_tokens": 6, "min_new_tokens": 2, "repetition_penalty": 1.5}
        return model.generate(input_ids=ids, attention_mask=mask, **options)

    batches = map(torch.tensor, ([[3, 4]], [[5]], [[0, 6, 7], [8, 9, 3]]))
    exported = check(generate, [(ids, (ids != 0).long()) for ids in batches])
    assert "= Loop " in onnx.printer.to_text(exported)
