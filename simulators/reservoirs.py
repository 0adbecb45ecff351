"""The reservoirs that can lie between the generator and the digitizer."""

import math
from collections.abc import Sequence

import numpy as np

from hil.bench import Bench
from hil.errors import InputError
from hil.reservoir_parts import Reservoir

from .reservoir_kernels import LANES, delay_loop, leaky_tanh
from .shots import Device, Floats, Shot

_NETWORK_STREAM = 0x7A24
_LEAST_RADIUS = 1e-3  # under it, a drawn network has no cycle to scale
_SUBSTEPS = (4, 256)  # to a generator's sample, for the continuous loop
_MOST_STEPS = 2**27  # in one shot; 1 GB


def build_reservoir(bench: Bench, seed: int) -> Device:
    assert bench.reservoir
    kind = bench.reservoir.kind
    if kind != "loop" and bench.instruments["digitizer"].delay:
        raise InputError(
            f"a {kind} reservoir shares the digitizer's clock; remove instruments.digitizer.delay,"
            " or use --bench reservoir-lab"
        )
    return LeakyTanh(bench.reservoir, seed) if kind == "tanh" else DelayLoop(bench)


def network(part: Reservoir, seed: int) -> Floats:
    """A: half of the entries from U(-1, 1), none on the diagonal, scaled to the spectral radius."""
    matrix, scale = _unscaled_network(part, seed)
    return matrix * scale


def _unscaled_network(part: Reservoir, seed: int) -> tuple[Floats, float]:
    if part.weights is not None:
        return np.array(part.weights), 1.0
    size = part.nodes**2
    random = np.random.default_rng([seed if part.seed is None else part.seed, _NETWORK_STREAM])
    while size > 1:
        matrix, chosen = np.zeros((part.nodes, part.nodes)), random.permutation(size)[: size // 2]
        matrix.flat[chosen] = random.uniform(-1, 1, size // 2).astype(np.float32)
        np.fill_diagonal(matrix, 0.0)
        radius = float(np.abs(np.linalg.eigvals(matrix)).max())
        if radius > _LEAST_RADIUS:
            return matrix, part.spectral_radius / radius
    return np.zeros((1, 1)), 1.0


def _on_grid(shot: Shot, rate: float) -> bool:
    return shot.start == 0 and math.isclose(shot.record_rate, rate, rel_tol=1e-12)


class LeakyTanh:
    """Cleared at each shot, it takes a step for each sample and puts its nodes out in turn."""

    def __init__(self, part: Reservoir, seed: int) -> None:
        self.part = part
        padding = (0, -part.nodes % LANES)
        matrix, self.scale = _unscaled_network(part, seed)
        # Memory bounds a large network's speed, so drawn weights have 24 bits. Sums are in 53.
        padded = np.ascontiguousarray(np.pad(matrix.T, padding))
        short = padded.astype(np.float32)
        self.columns = short if np.array_equal(short, padded) else padded
        self.weights = np.pad(part.mask(seed), padding)

    def respond(self, shots: Sequence[Shot]) -> Sequence[Floats]:
        return [self._record(shot)[None] for shot in shots]

    def states(self, inputs: Floats) -> Floats:
        part, states = self.part, np.empty((len(inputs), self.part.nodes))
        leaky_tanh(self.columns, self.scale, self.weights, part.bias, part.alpha, inputs, states)
        return states

    def _record(self, shot: Shot) -> Floats:
        nodes = self.part.nodes
        if _on_grid(shot, shot.rate * nodes):
            return self.states(_played(shot, -(-shot.points // nodes))).ravel()[: shot.points]
        turn = np.floor(shot.record_times() * shot.rate * nodes + 1e-6).astype(np.int64)
        return self.states(_played(shot, turn[-1] // nodes + 1, nodes)).ravel()[turn]


class DelayLoop:
    """τ_R dx/dt + x(t) = β sin²(μ x(t - τ_D) + π V(t) / (2 Vπ) + φ), from rest."""

    def __init__(self, bench: Bench) -> None:
        assert bench.reservoir
        self.part, self.noise = bench.reservoir, bench.noise
        self.laser = bench.instruments.get("laser") if self.part.kind == "loop" else None

    def respond(self, shots: Sequence[Shot]) -> Sequence[Floats]:
        return [self._record(shot)[None] + self.part.dark for shot in shots]

    def _record(self, shot: Shot) -> Floats:
        part, substeps = self.part, 1
        delay, age = part.slot * part.nodes, shot.time if self.noise else 0.0
        lag = round(delay * shot.rate, 9)
        if part.kind == "loop":
            wanted = math.ceil(8 / (shot.rate * min(part.response, delay)))
            substeps = min(max(wanted, _SUBSTEPS[0]), _SUBSTEPS[1])
            lag = lag * substeps + 0.5  # the feedback as it is halfway through a substep
        rate = shot.rate * substeps
        gain = part.gain * self._light(shot) * math.exp(-part.fade * age)
        phase = part.phase + part.radians_per_volt * part.bias_drift * age
        shot = shot._replace(record_rate=shot.record_rate * (1 + part.clock_error))
        end = shot.start + shot.points / shot.record_rate
        samples = max(math.ceil(end * shot.rate), 0) + 1
        phases = _played(shot, samples, substeps) * part.radians_per_volt + phase
        levels = np.empty(samples * substeps + 1)
        levels[0] = _at_rest(gain, part.feedback, phase)
        decay = math.exp(-1 / (rate * part.response))
        delay_loop(phases, substeps, max(lag, 1.0), decay, gain, part.feedback, levels)
        if _on_grid(shot, rate):
            return levels[: shot.points]
        position = np.maximum(shot.record_times() * rate, 0.0)
        index = position.astype(np.int64)
        relaxed = np.expm1((index - position) / (rate * part.response)) / (decay - 1)
        return np.asarray(levels[index] + relaxed * (levels[index + 1] - levels[index]))

    def _light(self, shot: Shot) -> float:
        """The laser's power, as a share of that at which the bench states the gain."""
        if self.laser is None:
            return 1.0
        power = shot.settings["laser", "power"] if shot.settings["laser", "emission"] else 0.0
        return float(power / (self.part.gain_at or self.laser.power or 1e-3))


def _at_rest(gain: float, feedback: float, phase: float) -> float:
    level = 0.0
    for _ in range(1000):
        change = gain * math.sin(feedback * level + phase) ** 2 - level
        if abs(change) < 1e-15:
            break
        level += change / (1 + abs(gain * feedback))
    return level


def _played(shot: Shot, samples: int, steps_each: int = 1) -> Floats:
    """The first channel, cut or continued at 0 V to this many samples."""
    if samples * steps_each > _MOST_STEPS:
        raise InputError("this record is too long to simulate; raise the digitizer's sample rate")
    volts = np.zeros(samples)
    volts[: shot.volts.shape[1]] = shot.volts[0, :samples]
    return volts
