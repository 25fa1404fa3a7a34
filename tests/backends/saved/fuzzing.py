"""Changes the structure of saved programs, mends their checksums, and runs those that load.

    PYTHONPATH=tests python -m backends.saved.fuzzing FIRST_SEED COUNT

It is a process of its own, so that a crash is seen. The last seed that it prints is the culprit.
"""

import copy
import faulthandler
import json
import random
import signal
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from backends.saved import files
from support import to_static

import vitrify
from vitrify.backends.saved import names
from vitrify.backends.saved.container import VERSION
from vitrify.backends.saved.op_table import SCHEMAS
from vitrify.backends.saved.types import DTYPE_NAMES

W = np.arange(9.0).reshape(3, 3) + 9 * np.eye(3)
ODD = [None, True, -1, 0, 1, 2, 3, 64, 2**31, 2**63, 0.5, "", "object", "int", [], {}, [[]]]
INTEGERS = [0, 1, -1, 2, 4, -4, 1000, 2**40, 2**62, 2**63 - 1, -(2**63)]
SECONDS_TO_RUN = 2


def search(x, indices):
    best = None
    for i in range(len(indices)):
        if x[indices[i], 0] > 0.3:
            best = x[i, ::-1]
    return best if best is None else best[1:].sum()


def collect(x, indices):
    rows = []
    while len(rows) < 3:
        rows.append(x[len(rows)])
    return np.stack(rows).T.reshape(-1)[indices], rows.pop()


def update(x, indices):
    x[indices, 1:] += np.diagonal(x)[:2]
    x[x > 0.5] = 0
    return np.concatenate([x, np.zeros((2, 3))]).argmax(axis=0)


def solve(x, indices):
    try:
        assert x[0, 0] < 2, f"{x[0, 0]} is large"
        return {"y": np.sort(np.linalg.solve(W, x))[indices]}
    except IndexError:
        return {"y": x}


def divisor(a, b):
    return a if b == 0 else divisor(b, a % b)


def group(x, indices):
    rows = {}
    for i in indices:
        rows.setdefault(divisor(i, indices[0]), []).append(np.median(x[i]))
    return sum(row[0] for row in rows.values())


def arguments():
    return np.linspace(0, 1, 9).reshape(3, 3), np.array([2, 0, 1])


def places(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


def change_anything(rng, description):
    everywhere = list(places(description))
    owner, key = rng.choice(everywhere)
    old, way = owner[key], rng.random()
    if way < 0.1:
        del owner[key]
    elif way < 0.2 and isinstance(owner, list):
        owner.insert(key, copy.deepcopy(old))
    elif way < 0.5:
        owner[key] = copy.deepcopy(rng.choice(ODD))
    elif type(old) is int:
        owner[key] = old + rng.choice([-2, -1, 1, 2])
    elif type(old) is str and way < 0.7:
        owner[key] = rng.choice(DTYPE_NAMES if old in DTYPE_NAMES else list(SCHEMAS))
    else:
        alike = [other[at] for other, at in everywhere if type(other[at]) is type(old)]
        owner[key] = copy.deepcopy(rng.choice(alike))


def change_meaning(rng, description):
    """A change that the verifier may well accept."""
    nodes = list(files.nodes(description["body"]))
    node, way = rng.choice(nodes), rng.randrange(5)
    numbers = [entry for entry in description["constants"] if entry[0] == "int"]
    calls = [entry for entry in description["templates"] if entry[0] == "call"]
    merges = [node for node in nodes if node["regions"] and node["results"]]
    if way == 0 and numbers:
        rng.choice(numbers)[1] = f"{rng.choice(INTEGERS):x}"
    elif way == 1 and calls:
        rng.choice(calls)[1] = rng.choice(names.ALL)
    elif way == 2 and merges:
        node = rng.choice(merges)
        at = -1 - rng.randrange(len(node["results"]))
        for values in [node["operands"], *(region["results"] for region in node["regions"])]:
            if len(values or ()) >= -at and rng.random() < 0.7:
                values[at] = ["undefined", node["results"][at][0]]
    elif way == 3 and node["operands"]:
        node["operands"][rng.randrange(len(node["operands"]))] = rng.randrange(len(nodes))
    elif node["results"] and node["results"][0][0][0] == "array":
        shape = node["results"][0][0][2]
        shape[:] = [rng.choice([None, None, 0, 1, 3]) for _ in shape]


def stop_running(number, frame):
    raise TimeoutError


def outcome(path):
    try:
        program = vitrify.load(path)
    except ValueError as error:
        assert str(error).startswith(f"cannot load {path}: ")
        return "rejected"
    str(program)
    program._compiled(program._usual_graph)  # Compiling must not fail, whatever the run then does.
    signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_TO_RUN)
    try:
        program(*arguments())
    except Exception:
        return "raised"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return "ran"


def main(first_seed, count):
    faulthandler.enable()
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGVTALRM, stop_running)
    counts, originals = Counter(), []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mutant.vit")
        specs = vitrify.InputSpec(("n", 3), "f8"), vitrify.InputSpec((3,), "i8")
        for function in (search, collect, update, solve, group):
            to_static(function).program(*specs).save(path)
            originals.append(files.unpack(path))
        for seed in range(first_seed, first_seed + count):
            print(seed, flush=True)
            rng = random.Random(seed)
            description, data = copy.deepcopy(rng.choice(originals))
            change = change_meaning if rng.random() < 0.2 else change_anything
            for _ in range(rng.choice([1, 2, 3])):
                change(rng, description)
            path.write_bytes(files.pack(description, data, VERSION))
            counts[outcome(path)] += 1
    print(json.dumps(counts))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
