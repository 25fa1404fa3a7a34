"""Fit an epidemic's rates to noisy case counts, with the gradient of the simulation as written.

python examples/fit_epidemic.py --plot fit.png      (needs SciPy, and matplotlib for the plot)
"""

import argparse

import numpy as np
import scipy.optimize

import vitrify

DAYS, STEPS_A_DAY, POPULATION, ALARM = 160, 20, 1e6, 20_000


def simulate(contact, recovery, caution):
    """Those who are ill, by day. People grow cautious once many are."""
    state, ill = np.array([POPULATION - 100, 100.0]), np.zeros(DAYS)
    for day in range(DAYS):
        for _ in range(STEPS_A_DAY):
            rate = contact
            if state[1] > ALARM:
                rate *= (ALARM / state[1]) ** caution
            infected = rate * state[0] * state[1] / POPULATION / STEPS_A_DAY
            state[0] -= infected
            state[1] += infected - recovery * state[1] / STEPS_A_DAY
        ill[day] = state[1]
    return ill


def misfit(log_rates, counts):
    return np.mean(np.log(simulate(*np.exp(log_rates)) / counts) ** 2)


def plot(path, counts, guess, fitted):
    import matplotlib.pyplot as plt

    plt.plot(counts, ".", color="grey", label="counts")
    plt.plot(simulate(*guess), "--", label="first guess")
    plt.plot(simulate(*fitted), label="fit")
    plt.gca().set(xlabel="day", ylabel="people who are ill")
    plt.legend()
    plt.savefig(path, bbox_inches="tight")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plot", metavar="FILE", help="draw the fit into this file")
    options = parser.parse_args()

    truth, guess = np.array([0.32, 0.11, 0.35]), np.array([0.2, 0.07, 0.1])
    counts = simulate(*truth) * np.random.default_rng(0).lognormal(0, 0.08, DAYS)
    fit = scipy.optimize.minimize(
        vitrify.value_and_grad(misfit), np.log(guess), (counts,), jac=True
    )
    fitted = np.exp(fit.x)
    print(f"true rates    {truth}\nfitted rates  {fitted.round(3)}, after {fit.nfev} gradients")
    if options.plot:
        plot(options.plot, counts, guess, fitted)


if __name__ == "__main__":
    main()
