"""A streaming filter, built into a C program that needs no Python. It takes a C compiler, `cc`.

python examples/filter_in_c.py
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

import vitrify

MAIN = r"""
#include <stdio.h>
#include <stdlib.h>
#include "envelope.h"

int main(void) {
    envelope_state *state = envelope_new();
    double chunk[] = {1, -4, 2};
    int code = !state;
    for (int turn = 0; turn < 2 && !code; turn++) {
        vitrify_array x = {chunk, {3}}, y;
        if ((code = envelope(state, &x, &y))) {
            fprintf(stderr, "%s\n", envelope_error(code));
            break;
        }
        for (int i = 0; i < y.shape[0]; i++) printf("%.17g ", ((double *)y.data)[i]);
        free(y.data);
    }
    envelope_free(state);
    return code;
}
"""


class Envelope:
    """Rises quickly, and falls slowly."""

    def __init__(self):
        self.level = 0.0

    def push(self, x):
        y = np.empty_like(x)
        for i, size in enumerate(np.abs(x)):
            self.level += (0.5 if size > self.level else 0.1) * (size - self.level)
            y[i] = self.level
        return y


def main():
    program = vitrify.to_static(Envelope().push).program(vitrify.InputSpec(["n"], np.float64))
    with tempfile.TemporaryDirectory() as folder:
        program.to_c(Path(folder, "envelope"))
        Path(folder, "main.c").write_text(MAIN)
        subprocess.run(["cc", "main.c", "envelope.o", "-lm"], cwd=folder, check=True)
        found = [float(word) for word in subprocess.check_output(Path(folder, "a.out")).split()]
    np.testing.assert_array_equal(found, Envelope().push(np.array([1.0, -4, 2] * 2)))
    print(f"{np.round(found, 3)} from C matches the eager run")


if __name__ == "__main__":
    main()
