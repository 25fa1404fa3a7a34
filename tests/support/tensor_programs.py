"""Random tensor code with branches, loops, lists, views and writes. Every variable is square."""

import textwrap

import torch

SIZE = 3
NAMES = "abcde"
_EXPRESSIONS = """
    {0} + {1} | {0} * {1}.tanh() | ({0} - {1}) * 0.5 | {0}.sigmoid() | {0}.sin() | {0}.relu()
    ({0} @ {1}).tanh() | {0}.T | {0} | {0}.detach() | {0}.clone() | {0}.contiguous() | {0}.flip(0)
    {0}[0].expand(3, 3) | {0} - {1}.mean(0) | {0} * {1}.max().cos() | {0}.softmax(1) | {0}.cumsum(0)
    torch.where({0} > 0.11, {0}, {1}) | torch.cat([{0}[1:], {1}[:1]]) | torch.zeros_like({0})
    {0}.reshape(-1).view(3, 3) | {0} + {1}[n % 3] | {0} + {1}[0, 1].item() | {0}.sort(0).values
    {0}.new_ones(3, 3) | {0}[...] | {0} * {1}.max(1, keepdim=True).values.tanh()
"""
_WRITES = """
    {0} += {1} | {0}[0] = {1}[1] | {0}[n % 3] += {1}[0] | {0}.mul_(0.5) | {0}[:, 1] = 0.25
    {0}[{1} > 0.11] = 1.5 | {0}.clamp_(-1, 1) | {0}[1:] = {1}[:-1].sin()
"""
_TESTS = ["{0}.sum() > 0.13", "({0} > {1} + 0.17).any()", "n > 1", "{0}[0, 0].item() < 0.19"]


def _pick(draw, options):
    if isinstance(options, str):
        options = [
            each.strip() for line in options.strip().splitlines() for each in line.split("|")
        ]
    return draw.choice(options).format(*draw.choices(NAMES, k=2))


def _block(draw, depth, writes):
    lines = [_statement(draw, depth, writes) for _ in range(draw.randint(1, 3 if depth else 7))]
    return textwrap.indent("\n".join(lines), "    " * bool(depth))


def _statement(draw, depth, writes):
    kind, target = draw.random() if depth < 2 else draw.uniform(0.4, 1), draw.choice(NAMES)
    if kind < 0.15:
        arms = (_block(draw, depth + 1, writes) for _ in range(2))
        return "if {}:\n{}\nelse:\n{}".format(_pick(draw, _TESTS), *arms)
    if kind < 0.28:
        leave = f"\n    if {_pick(draw, _TESTS)}: break" * draw.randint(0, 1)
        return f"for _ in range(n):\n{_block(draw, depth + 1, writes)}{leave}"
    if kind < 0.35:
        items, body = f"items{depth}", _block(draw, depth + 1, writes)
        total = draw.choice(["torch.stack({}).mean(0)", "{}[-1]", "torch.cat({})[-3:]"]).format(
            items
        )
        filling = f"for _ in range(n + 1):\n{body}\n    {items}.append({_pick(draw, _EXPRESSIONS)})"
        return f"{items} = []\n{filling}\n{target} = {total}"
    if kind < 0.4:
        return f"with torch.no_grad():\n    {target} = {_pick(draw, _EXPRESSIONS)}"
    if kind < 0.6 and writes:
        return _pick(draw, _WRITES)
    return f"{target} = {_pick(draw, _EXPRESSIONS)}"


def program(draw):
    """The body of a function of `a`, `b`, `c` and `n`."""
    writes = draw.random() < 0.5
    start = "a, b, c = a * 1, b * 1, c * 1\n" * (writes and draw.random() < 0.8)
    returned = ", ".join(draw.sample(NAMES, draw.randint(1, 3)))
    return f"{start}d, e = a + b, c * 2\n{_block(draw, 0, writes)}\nreturn {returned}"


def arguments(draw):
    generator, is_training = (
        torch.Generator().manual_seed(draw.getrandbits(30)),
        draw.random() < 0.6,
    )
    made = (torch.randn(SIZE, SIZE, generator=generator, dtype=torch.float64) for _ in range(3))
    laid_out = (each.T if draw.random() < 0.1 else each for each in made)
    tensors = [x.requires_grad_(is_training and draw.random() < 0.7) for x in laid_out]
    return (*tensors, draw.randint(0, 3))
