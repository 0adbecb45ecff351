"""Constellations with known statistics, drawn without the code under test."""

import numpy as np

GRID = np.array([complex(i, q) for i in (-3, -1, 1, 3) for q in (-3, -1, 1, 3)])


def noisy(snr_db, size=2048, seed=0, points=GRID):
    """One row for each SNR."""
    rng, snr_db = np.random.default_rng(seed), np.atleast_1d(snr_db)
    deviation = np.sqrt(5 / 10 ** (snr_db[:, None] / 10))
    noise = rng.normal(size=(len(snr_db), size, 2)) @ [1, 1j]
    return rng.choice(points, noise.shape) + deviation * noise


def save_ocata(path, symbols):
    """A constellation in each column."""
    rows = (",".join(f"{z.real:.6g}{z.imag:+.6g}i" for z in row) for row in symbols.T)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(rows) + "\n")
