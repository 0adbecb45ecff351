"""What a bench file says about the reservoir between its generator and its digitizer."""

import math
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from hil.schema import Fraction, MisplacedError, Section, Wavelength, quantity

MAX_NODES = 4096
_INPUT_STREAM = 0x1A5E  # keeps the input weights apart from whatever else the seed draws

Interval = Annotated[float, quantity("1.5 us", "1 ps", "1 s")]
Level = Annotated[float, quantity("0.5 V", "1 mV", "100 V")]
Number = Annotated[float, Field(ge=-1000, le=1000)]

_OF_A_DELAY_LOOP = ("response", "gain", "feedback", "phase")
_OWN_KEYS = {
    "tanh": ("node_time", "alpha", "spectral_radius", "bias", "weights"),
    "laser": ("node_time", *_OF_A_DELAY_LOOP),
    "loop": (
        *_OF_A_DELAY_LOOP,
        *("delay", "v_pi", "wavelength", "gain_at", "oversampling", "bias_tolerance"),
        *("dark", "bias_drift", "fade", "clock_error"),
    ),
}


class Reservoir(Section):
    """`tanh` and `laser` are maps in discrete time; `loop` is the laser as a lab builds it."""

    kind: Literal["tanh", "laser", "loop"]
    nodes: Annotated[int, Field(ge=1, le=MAX_NODES)] = 20
    seed: Annotated[int, Field(ge=0, lt=2**63)] | None = None  # of the weights; else the run's
    input_weights: tuple[Number, ...] | None = None
    input_gain: Number = 1.0  # ρ
    washout: Annotated[int, Field(ge=0, le=1_000_000)] | None = None  # steps that blocks overlap
    headroom: Fraction = 0.05  # by which the digitizer's range exceeds the signal's
    node_time: Interval = 75e-9

    alpha: Annotated[float, Field(ge=0, lt=1)] = 0.75
    spectral_radius: Annotated[float, Field(ge=0, le=100)] = 0.5
    bias: Number = 1.0
    weights: tuple[tuple[Number, ...], ...] | None = None

    response: Interval = 1.5e-6  # τ_R
    gain: Level = 0.5  # β, the output at the top of the fringe
    feedback: Number = 0.1  # μ, in rad/V
    phase: Number = 0.0  # φ, in rad

    delay: Interval | None = None  # τ_D
    v_pi: Level = math.pi / 2  # from a dark fringe to a bright one; by default a volt is a radian
    wavelength: Wavelength = 1550e-9
    gain_at: Annotated[float, quantity("10 dBm", "1 nW")] | None = None  # else the laser's power
    oversampling: Annotated[int, Field(ge=1, le=64)] = 4  # digitizer points to a node
    bias_tolerance: Annotated[float, Field(ge=1e-6, le=2)] = 0.005  # rad, that runs hold it to
    dark: Annotated[float, quantity("5 mV", "-100 V", "100 V")] = 0.0  # the output with no light
    # For the simulation alone.
    clock_error: Annotated[float, quantity("0.001 %", "-0.01 %", "0.01 %")] = 0.0  # digitizer's
    bias_drift: Annotated[float, quantity("20 mV/h")] = 0.0
    fade: Annotated[float, quantity("1 %/h", "0 %/h")] = 0.0  # the light falls as exp(-fade t)

    @model_validator(mode="after")
    def _check_whole(self) -> "Reservoir":
        for key in sorted(self.model_fields_set - set(_OWN_KEYS[self.kind])):
            if owners := [kind for kind, keys in _OWN_KEYS.items() if key in keys]:
                message = f"is for the kind {' or '.join(owners)}, not {self.kind}; remove it"
                raise MisplacedError((key,), message)
        if self.kind == "loop" and self.delay is None:
            raise MisplacedError(("delay",), "a loop needs its round-trip time, like '1.5 us'")
        if self.input_weights is not None and len(self.input_weights) != self.nodes:
            raise MisplacedError(("input_weights",), f"needs {self.nodes} values, one for a node")
        rows = self.weights
        if rows is not None and {len(rows), *map(len, rows)} != {self.nodes}:
            raise MisplacedError(("weights",), f"needs {self.nodes} rows of {self.nodes} values")
        return self

    @property
    def slot(self) -> float:
        """The time of one node."""
        return self.node_time if self.delay is None else self.delay / self.nodes

    @property
    def radians_per_volt(self) -> float:
        return math.pi / (2 * self.v_pi)

    def mask(self, seed: int) -> NDArray[np.float64]:
        """The input weights w."""
        if self.input_weights is not None:
            return np.array(self.input_weights)
        own = seed if self.seed is None else self.seed
        return np.random.default_rng([own, _INPUT_STREAM]).uniform(-1, 1, self.nodes)

    def steps_to_forget(self, remainder: float) -> float:
        """After how many steps only this share of a disturbance is left; infinite if unsure."""
        if self.kind == "tanh":
            radius = self.spectral_radius
            if self.weights is not None:
                radius = float(np.abs(np.linalg.eigvals(np.array(self.weights))).max())
            kept = self.alpha + (1 - self.alpha) * radius
            # A nilpotent network has no radius, yet passes a disturbance along all its nodes.
            rate, passage = -math.log(max(kept, 1e-3)), min(self.nodes, 32)
        else:
            rate, passage = self._loop_decay(), 1
        return -math.log(remainder) / rate + passage if rate > 1e-9 else math.inf

    def _loop_decay(self) -> float:
        """The root r of 1 - r τ_R / τ_D = |β μ| exp(r): the slowest decay per round trip."""
        slope, inertia = abs(self.gain * self.feedback), self.response / (self.slot * self.nodes)
        low, high = 0.0, min(1 / inertia, 40.0)
        for _ in range(50):
            middle = (low + high) / 2
            is_below = 1 - middle * inertia > slope * math.exp(middle)
            low, high = (middle, high) if is_below else (low, middle)
        return low
