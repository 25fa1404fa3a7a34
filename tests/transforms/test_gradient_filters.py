"""Filters get their gradients from the compositions that exports use."""

import numpy as np
from scipy import signal
from support import rand
from support.gradients import differentiated

BAND = signal.butter(4, 0.2, output="sos")


@differentiated(rand(20))
def test_a_filter_in_its_coefficients_and_state(x):
    y, last = signal.lfilter(x[:3], np.array([2, x[3] / 9, x[4] / 9]), x, zi=x[5:7])
    return (y**2).sum() + last.sum() + (signal.lfilter(x[:3], 1, x) ** 2).sum()


@differentiated(rand(2, 20))
def test_sections(x):
    return (signal.sosfilt(BAND, x) ** 2).sum()


@differentiated(rand(20), rand(300))
def test_convolutions(x):
    return (signal.convolve(x, x[:4], "same") ** 2).mean() + (signal.fftconvolve(x, x) ** 2).mean()
