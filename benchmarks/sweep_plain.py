"""`elm-power` as a plain script on gnlse and scikit-learn. sweep.py runs it; it prints JSON."""

import json

import gnlse
import numpy as np
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression
from sklearn.metrics import accuracy_score, f1_score

features, labels = load_iris(return_X_y=True)
scaled = (features - features.min()) / np.ptp(features)
generator = np.random.default_rng(0)
splits = [generator.permutation(150) for _ in range(100)]
LINES = np.arange(-4, 5)


def amplitudes(mask, power):
    points = 128 if power > 0.3 else 64  # the fewest that are right
    comb = np.fft.fft(np.sqrt(power) * np.exp(1j * np.cos(2 * np.pi * np.arange(points) / points)))
    comb[LINES] *= mask
    setup = gnlse.GNLSESetup()
    setup.resolution, setup.time_window = points, 64 * (points - 1) / points
    setup.wavelength, setup.fiber_length, setup.z_saves = 1554.6, 5000, 51
    setup.nonlinearity, setup.pulse_model = 1.2e-3, np.fft.ifft(comb)
    setup.dispersion_model = gnlse.DispersionFiberFromTaylor(0, [-23e-3])
    setup.rtol, setup.atol = 1e-6, 1e-8
    return np.abs(np.fft.fft(gnlse.GNLSE(setup).run().At[1:])[:, LINES])


def score(values):
    scores = []
    for order in splits:
        train, test = order[50:], order[:50]
        # The default cut-off would drop the faintest mixing products.
        model = LinearRegression(tol=1e-12).fit(values[train], np.eye(3)[labels[train]])
        guess = model.predict(values[test]).argmax(axis=1)
        scores.append(
            (accuracy_score(labels[test], guess), f1_score(labels[test], guess, average="macro"))
        )
    return np.mean(scores, axis=0).tolist()


results = []
for power in (0.046, 0.15, 0.27, 0.6):
    for upper in (scaled[:, ::-1], scaled):
        masks = np.hstack([scaled, np.ones((150, 1)), upper])
        lines = np.array([amplitudes(mask, power) for mask in masks])
        if upper is not scaled:
            lines = lines[..., :5]  # the other lines repeat these, up to rounding
        results += [score(lines[:, tap]) for tap in range(50)]
print(json.dumps(results))
