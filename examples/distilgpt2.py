"""Greedy decoding with an unedited Hugging Face model, as one ONNX graph with the loop inside.

It needs the `onnx` and `torch` extras and transformers, and downloads the model (350 MB).
"""

import argparse
import time

import onnxruntime
import torch
import transformers

import vitrify

PROMPTS = ["Glass is", "The quickest way to cool molten sand is to", "Thank you for reading!\n"]


def make_decoder(model, most_new_tokens):
    end_of_text = model.config.eos_token_id

    @torch.no_grad()
    def decode(tokens):
        cache, newest = None, tokens
        for _ in range(most_new_tokens):
            output = model(newest, cache=cache, use_cache=True)
            cache, newest = output.cache, output.logits[:, -1].argmax(-1, keepdim=True)
            tokens = torch.cat([tokens, newest], dim=1)
            if newest.item() == end_of_text:
                break
        return tokens

    return decode


def export(decode):
    program = vitrify.to_static(decode).program(vitrify.InputSpec([1, "length"], torch.int64))
    session = onnxruntime.InferenceSession(program.to_onnx().SerializeToString())
    return lambda tokens: torch.from_numpy(session.run(None, {"tokens": tokens.numpy()})[0])


def tokens_a_second(decode, prompts):
    """The best of three rounds over all the prompts."""
    rates = []
    for _ in range(3):
        start = time.perf_counter()
        count = sum(decode(prompt).size(1) - prompt.size(1) for prompt in prompts)
        rates.append(count / (time.perf_counter() - start))
    return max(rates)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", nargs="*", default=PROMPTS)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--tokens", type=int, default=32, help="the most to add to each prompt")
    options = parser.parse_args()
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model).eval()
    prompts = [tokenizer(text, return_tensors="pt").input_ids for text in options.prompts]

    eager = make_decoder(model, options.tokens)
    start = time.perf_counter()
    exported = export(eager)
    print(f"Staged, exported and loaded in {time.perf_counter() - start:.1f} s")
    for prompt in prompts:
        tokens = exported(prompt)
        if not torch.equal(tokens, eager(prompt)):
            raise SystemExit("ONNX Runtime gives other tokens than the eager run")
        print(repr(tokenizer.decode(tokens[0])))
    print("Every token matches the eager run.")
    for name, decode in (("Eager", eager), ("ONNX Runtime", exported)):
        print(f"{name}: {tokens_a_second(decode, prompts):.1f} tokens a second")


if __name__ == "__main__":
    main()
