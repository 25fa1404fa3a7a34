"""Times everyday programs with and without the optimisation that is meant for their kind."""

import argparse
import sys
from unittest import mock

import numpy as np
from harness import agrees, best_times, empty_caches, fresh, print_setting, print_table

import vitrify
from vitrify.backends.native import passes
from vitrify.backends.native.library import small_matrices
from vitrify.backends.native.linalg import substitution, thin_products

random = np.random.default_rng(0)


def smooth_video(frames, alpha):
    out = np.empty_like(frames)
    out[:, :, 0] = frames[:, :, 0]
    for t in range(1, frames.shape[2]):
        out[:, :, t] = alpha * frames[:, :, t] + (1 - alpha) * out[:, :, t - 1]
    return out


def hydrostatic_pressure(surface, density, thickness):
    pressure = np.zeros(density.shape)
    pressure[:, :, 0] = surface
    for k in range(1, len(thickness)):
        mean_density = 0.5 * (density[:, :, k] + density[:, :, k - 1])
        pressure[:, :, k] = pressure[:, :, k - 1] + 9.81 * mean_density * thickness[k]
    return pressure


def autoregression(noise, memory):
    paths = np.zeros_like(noise)
    for t in range(1, noise.shape[1]):
        paths[:, t] = memory * paths[:, t - 1] + noise[:, t]
    return paths


def soil_runoff(rain, evaporation, capacity):
    storage = np.zeros_like(capacity)
    runoff = np.zeros_like(rain)
    for day in range(rain.shape[-1]):
        storage = np.maximum(storage + rain[..., day] - evaporation[..., day], 0)
        runoff[..., day] = np.maximum(storage - capacity, 0)
        storage = np.minimum(storage, capacity)
    return runoff


def recurrent_network(inputs, w_in, w_state, bias):
    state = np.zeros(len(bias))
    for x in inputs:
        state = np.tanh(w_in @ x + w_state @ state + bias)
    return state


def classify(samples, weights, bias):
    labels = np.empty(len(samples), dtype=np.int64)
    for i in range(len(samples)):
        labels[i] = np.argmax(samples[i] @ weights + bias)
    return labels


def log_mel(power, filters):
    frames = power.shape[1]
    out = np.empty((len(filters), frames))
    for t in range(frames):
        out[:, t] = np.log(np.dot(filters, power[:, t]) + 1e-9)
    return out


def top_singular_vector(a, steps):
    v = np.ones(a.shape[1])
    for _ in range(steps):
        v = a.T @ (a @ v)
        v /= np.linalg.norm(v)
    return v


def logistic_regression(x, y, rate, steps):
    w = np.zeros(x.shape[1])
    for _ in range(steps):
        p = 1 / (1 + np.exp(-(x @ w)))
        w -= rate * (x.T @ (p - y)) / len(y)
    return w


def sinkhorn(kernel, a, b, steps):
    u, v = np.ones_like(a), np.ones_like(b)
    for _ in range(steps):
        u = a / (kernel @ v)
        v = b / (kernel.T @ u)
    return u, v


def kalman_filter(readings, f, h, q, r):
    x, p = np.zeros(len(f)), np.eye(len(f))
    for z in readings:
        x, p = f @ x, f @ p @ f.T + q
        gain = np.linalg.solve(h @ p @ h.T + r, h @ p).T
        x, p = x + gain @ (z - h @ x), p - gain @ h @ p
    return x


def ridge_by_group(x, y, penalty):
    out = np.empty((len(x), x.shape[2], *y.shape[2:]))
    for g in range(len(x)):
        out[g] = np.linalg.solve(x[g].T @ x[g] + penalty * np.eye(x.shape[2]), x[g].T @ y[g])
    return out


def move_points(points, rotation, shift):
    return points @ rotation.T + shift


def convert_colours(image, matrix):
    return np.clip(image @ matrix.T, 0, 1)


def mix_to_stereo(gains, tracks):
    return gains @ tracks


def normal(*shape):
    return random.normal(size=shape) / np.sqrt(shape[-1])


def uniform(*shape):
    return random.random(shape)


def without_pass(name):
    kept = tuple(run for run in passes.LOOP_PASSES if run.__module__.split(".")[-1] != name)
    return mock.patch.object(passes, "LOOP_PASSES", kept)


# For each optimisation: how to switch it off, and its programs with their arguments.
KINDS = {
    "loop_tiling": (
        without_pass("loop_tiling"),
        {
            smooth_video: (uniform(120, 160, 100), 0.2),
            hydrostatic_pressure: (uniform(90, 180), uniform(90, 180, 50), uniform(50)),
            autoregression: (normal(10_000, 250), 0.9),
            soil_runoff: (uniform(60, 80, 365), uniform(60, 80, 365), uniform(60, 80)),
        },
    ),
    "product_batches": (
        without_pass("product_batches"),
        {
            recurrent_network: (normal(1000, 300), normal(128, 300), normal(128, 128), normal(128)),
            classify: (normal(2000, 784), normal(784, 10), normal(10)),
            log_mel: (uniform(513, 1000), uniform(80, 513)),
        },
    ),
    "product_pairs": (
        without_pass("product_pairs"),
        {
            top_singular_vector: (uniform(4000, 1500), 10),
            logistic_regression: (normal(20_000, 500), uniform(20_000).round(), 0.5, 10),
            sinkhorn: (uniform(2000, 2000), uniform(2000), uniform(2000), 10),
        },
    ),
    "small_matrices": (
        mock.patch.object(small_matrices, "LONGEST_SIDE", 0),
        {
            kalman_filter: (normal(2000, 3), normal(6, 6) / 2, normal(3, 6), np.eye(6), np.eye(3)),
            ridge_by_group: (normal(1000, 40, 6), normal(1000, 40), 0.1),
        },
    ),
    "substitution": (
        mock.patch.object(substitution, "LONGEST_SIDE", 0),
        {
            kalman_filter: (
                normal(300, 20),
                normal(32, 32) / 2,
                normal(20, 32),
                np.eye(32),
                np.eye(20),
            ),
            ridge_by_group: (normal(300, 60, 24), normal(300, 60, 16), 0.1),
        },
    ),
    "thin_products": (
        mock.patch.object(thin_products, "suits", lambda *operands: False),
        {
            move_points: (normal(200_000, 3), normal(3, 3), normal(3)),
            convert_colours: (uniform(480, 640, 3), uniform(3, 3)),
            mix_to_stereo: (uniform(2, 4), normal(4, 441_000)),
        },
    ),
}


def compiled(function, arguments):
    static = vitrify.to_static(function)
    found, wanted = static(*fresh(arguments)), function(*fresh(arguments))
    if not agrees(found, wanted, 1e-9):
        sys.exit(f"{function.__name__} gives a wrong result")
    return static


def compare(function, arguments, switched_off, seconds):
    with switched_off:
        plain = compiled(function, arguments)
    [eager] = best_times([function], lambda: arguments, seconds / 3)
    off, on = best_times([plain, compiled(function, arguments)], lambda: arguments, seconds)
    return [*(f"{best * 1e3:.2f}" for best in (eager, off, on)), f"{off / on:.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help=f"any of {', '.join(KINDS)}")
    parser.add_argument("--seconds", type=float, default=2.0, help="to spend timing each program")
    options = parser.parse_args()
    rows = []
    with empty_caches():
        for kind in options.kinds or KINDS:
            switched_off, programs = KINDS[kind]
            for function, arguments in programs.items():
                times = compare(function, arguments, switched_off, options.seconds)
                rows.append([kind, function.__name__, *times])
    print_setting("vitrify", "numpy")
    print_table(["Optimisation", "Program", "NumPy ms", "Without ms", "With ms", "Gain"], rows)


if __name__ == "__main__":
    main()
