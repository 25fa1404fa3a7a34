"""Greedy decoding with a small transformer: objects, helpers, a key-value cache and an early stop.

The weights are random, so the tokens mean nothing. They are read where they live, on every call.

python examples/transformer.py
vitrify bench examples/transformer.py:generate 'i64[8]' 56
"""

import argparse

import numpy as np

import vitrify

VOCABULARY = 128
CONTEXT = 256
WIDTH = 32
HEADS = 4
HEAD_WIDTH = WIDTH // HEADS
LAYERS = 2
END_OF_TEXT = 0


def layer_norm(x):
    centred = x - x.mean()
    return centred / np.sqrt((centred**2).mean() + 1e-5)


def softmax(scores):
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def gelu(x):
    return 0.5 * x * (1.0 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def matrix(random, rows, columns):
    return random.normal(scale=rows**-0.5, size=(rows, columns)).astype(np.float32)


class Layer:
    def __init__(self, random):
        self.project = matrix(random, WIDTH, 3 * WIDTH)
        self.combine = matrix(random, WIDTH, WIDTH)
        self.expand = matrix(random, WIDTH, 4 * WIDTH)
        self.contract = matrix(random, 4 * WIDTH, WIDTH)

    def attend(self, x, keys, values, position):
        """Add this position to the cache, and attend to all that the cache holds."""
        query, key, value = (x @ self.project).reshape(3, HEADS, HEAD_WIDTH)
        keys[:, position] = key
        values[:, position] = value
        seen = position + 1
        scores = (keys[:, :seen] * query[:, None, :]).sum(axis=-1) / HEAD_WIDTH**0.5
        mixed = (softmax(scores)[:, :, None] * values[:, :seen]).sum(axis=1)
        return mixed.reshape(WIDTH) @ self.combine

    def __call__(self, x, keys, values, position):
        x = x + self.attend(layer_norm(x), keys, values, position)
        return x + gelu(layer_norm(x) @ self.expand) @ self.contract


class Transformer:
    def __init__(self, random):
        self.tokens = random.normal(size=(VOCABULARY, WIDTH)).astype(np.float32)
        self.positions = random.normal(size=(CONTEXT, WIDTH)).astype(np.float32)
        self.layers = [Layer(random) for _ in range(LAYERS)]
        self.readout = matrix(random, WIDTH, VOCABULARY)

    def logits(self, token, position, keys, values):
        x = self.tokens[token] + self.positions[position]
        for depth, layer in enumerate(self.layers):
            x = layer(x, keys[depth], values[depth], position)
        return layer_norm(x) @ self.readout


model = Transformer(np.random.default_rng(0))


@vitrify.to_static
def generate(prompt, max_new_tokens):
    """The prompt, followed by the likeliest tokens up to the end of the text."""
    length = len(prompt) + max_new_tokens
    if length > CONTEXT:
        raise ValueError("the prompt and the new tokens do not fit the context")
    text = np.zeros(length, dtype=np.int64)
    text[: len(prompt)] = prompt
    keys = np.zeros((LAYERS, HEADS, length, HEAD_WIDTH), dtype=np.float32)
    values = np.zeros_like(keys)
    for position in range(length - 1):
        logits = model.logits(text[position], position, keys, values)
        if position + 1 >= len(prompt):
            token = logits.argmax()
            if token == END_OF_TEXT:
                return text[: position + 1]
            text[position + 1] = token
    return text


def main():
    from timing import check_and_time

    parser = argparse.ArgumentParser(description="Continue a prompt, one token at a time.")
    parser.add_argument("--tokens", type=int, default=120)
    options = parser.parse_args()

    prompt = np.array([17, 4, 99, 23, 8])
    text = check_and_time(generate, prompt, options.tokens)
    print(f"{len(text) - len(prompt)} new tokens; the text begins {text[:12].tolist()}")


if __name__ == "__main__":
    main()
