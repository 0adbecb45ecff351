"""Least squares over the twin's own bench values."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hil.experiments.health.comb_probes import CombProbes, Floats
from hil.experiments.health.procedure import BenchValues, Estimate
from hil.job import Job
from hil.records import Records
from hil.steps import Stage

DETERMINED = 0.5  # a value is kept if its uncertainty is under this share of its scale
_OUTLIER = 0.3  # dB; beyond it a reading counts less
_STEP = 1e-3  # of a parameter's scale, for the derivatives


class _Parameter(NamedTuple):
    name: str
    unit: str
    start: float
    scale: float  # a change that would matter
    bounds: tuple[float, float]
    on_twin: Callable[[float], BenchValues]
    note: str = ""
    in_file: Callable[[float], BenchValues] | None = None  # if it differs


def share_out_loss(stated: Mapping[str, float], extra: float) -> BenchValues:
    """Losses in series cannot be told apart, so choose what is safe for the parts between them.

    Extra loss goes to the last part, and missing loss is taken from the first ones.
    """
    losses = dict(stated)
    for key in list(losses)[-1:] if extra > 0 else losses:
        change = max(extra, -losses[key])
        losses[key], extra = losses[key] + change, extra - change
    return {key: f"{loss:.6f}".rstrip("0").rstrip(".") + " dB" for key, loss in losses.items()}


def _written(key: str, unit: str, size: float = 1.0) -> Callable[[float], BenchValues]:
    return lambda value: {key: f"{value / size:.7g} {unit}"}


class CombFit:
    """Replays the calibration's very steps on twins that differ from the stated bench."""

    def __init__(
        self,
        job: Job,
        known: BenchValues,
        probes: CombProbes,
        stages: Sequence[Stage],
        store: Records,
    ) -> None:
        from scipy.optimize import least_squares

        self.job, self.known, self.probes, self.stages = job.twin(), known, probes, stages
        self.parameters = self._parameters()
        self._group_readings()
        measured = self._light(store)
        floor = 10 * store.readings("dark").values[:, 0].std() + 1e-7 * measured.max()
        level = 10 * np.log10(np.maximum(measured, 0) + floor)
        start, scale = np.array([(p.start, p.scale) for p in self.parameters]).T
        low, high = np.array([p.bounds for p in self.parameters]).T

        # Counting from 1 makes the relative step of the derivatives one of each scale.
        def misfit(x: Floats) -> Floats:
            return np.asarray(10 * np.log10(self._predict(start + (x - 1) * scale) + floor) - level)

        def weighted(x: Floats) -> Floats:
            return self._decorrelated(misfit(x))

        result = least_squares(
            weighted,
            np.ones(len(start)),
            bounds=(1 + (low - start) / scale, 1 + (high - start) / scale),
            loss="soft_l1",
            f_scale=_OUTLIER,
            diff_step=[_STEP] * len(start),
            ftol=1e-4,
            xtol=1e-4,
            max_nfev=40,
        )
        self.values = start + (result.x - 1) * scale
        self.residual = float(np.sqrt(np.mean(misfit(result.x) ** 2)))
        self.uncertainties = scale * self._spread(np.asarray(result.jac), result.fun)

    def estimates(self) -> list[Estimate]:
        estimates = []
        for parameter, value, spread in zip(
            self.parameters, self.values, self.uncertainties, strict=True
        ):
            name, unit, _, scale, _, on_twin, note, in_file = parameter
            if spread < DETERMINED * scale:
                written = (in_file or on_twin)(float(value))
                estimates.append(Estimate(name, unit, float(value), float(spread), written, note))
            else:
                estimates.append(Estimate(name, unit, note="the readings hardly depend on it"))
        return estimates

    def _spread(self, jacobian: Floats, misfit: Floats) -> Floats:
        """The readings of one block share the encoder's error, so they may count as one."""
        pulls = np.zeros((self.block.max() + 1, jacobian.shape[1]))
        np.add.at(pulls, self.block, jacobian * misfit[:, None])
        inverse = np.linalg.inv(jacobian.T @ jacobian + 1e-9 * np.eye(jacobian.shape[1]))
        grouped = np.diag(inverse @ pulls.T @ pulls @ inverse)
        independent = np.diag(inverse) * max(float(np.mean(misfit**2)), 1e-6)
        return np.asarray(np.sqrt(np.maximum(grouped, independent)))

    def _decorrelated(self, misfit: Floats) -> Floats:
        """The selector errs alike each time it gets the same profile, so that counts only once."""
        count = np.bincount(self.selection)
        shared = np.bincount(self.selection, misfit) / count * (1 - count**-0.5)
        return np.asarray(misfit - shared[self.selection])

    def _group_readings(self) -> None:
        """Number each reading's block, and its selector profile."""
        blocks, selections = [], []
        for stage in self.stages[1:]:
            selection = stage.setup[self.probes.selection]
            for index in range(stage.count):
                for step in stage.block(index):
                    selection = step.changes.get(self.probes.selection, selection)
                    selections.append(hash(selection))
                    blocks.append(hash((stage.name, index)))
        self.block = np.unique(blocks, return_inverse=True)[1]
        self.selection = np.unique(selections, return_inverse=True)[1]

    def _light(self, store: Records) -> Floats:
        return np.concatenate([self.probes.light(store, stage.name) for stage in self.stages[1:]])

    def _predict(self, values: Floats) -> Floats:
        changes = dict(self.known)
        for parameter, value in zip(self.parameters, values, strict=True):
            changes |= parameter.on_twin(float(value))
        trial = self.job.with_values({f"bench.{key}": text for key, text in changes.items()})
        records = trial.simulate(limits=self.probes.limits, stages=self.stages)
        return np.maximum(self._light(records), 0)

    def _parameters(self) -> list[_Parameter]:
        bench, spacing = self.job.bench, self.probes.comb.spacing
        parts, fiber = bench.instruments, bench.fiber
        parameters = []
        for name, found in self.probes.found.items():
            part, at = parts[name], f"instruments.{name}."
            offset, width = part.offset - found, part.resolution or spacing / 4
            extinction = 60.0 if part.extinction is None else min(max(part.extinction, 11.0), 89.0)
            note = "the comb on its axis; the laser's own offset cannot be told from it"
            parameters += [
                _Parameter(
                    f"{name}_offset",
                    "Hz",
                    offset,
                    spacing / 16,
                    (offset - spacing, offset + spacing),
                    _written(at + "offset", "GHz", 1e9),
                    note,
                ),
                _Parameter(
                    f"{name}_resolution",
                    "Hz",
                    width,
                    spacing / 8,
                    (0, 3 * width + spacing),
                    _written(at + "resolution", "GHz", 1e9),
                ),
                _Parameter(
                    f"{name}_extinction",
                    "dB",
                    extinction,
                    6.0,
                    (10, 90),
                    _written(at + "extinction", "dB"),
                ),
            ]
        losses = {"attenuator.loss": bench.attenuator.loss}
        losses[f"instruments.{bench.selector}.loss"] = parts[bench.selector].loss
        stated = sum(losses.values())
        gamma, beta2 = fiber.gamma * 1e3, fiber.beta2 * 1e27
        return [
            *parameters,
            self._modulator(),
            _Parameter(
                "output_loss",
                "dB",
                stated + 0.01,
                1.0,
                (0, stated + 60),
                lambda loss: share_out_loss(losses, loss - stated),
                "attenuator and selector together, with any loss that the bench file lacks",
            ),
            _Parameter(
                "gamma",
                "/(W km)",
                gamma + 0.01,
                max(gamma / 5, 0.05),
                (0, 10 * gamma + 20),
                _written("fiber.gamma", "/(W km)"),
                "effective: γ and the transmission into the fibre cannot be told apart",
            ),
            _Parameter(
                "beta2",
                "ps^2/km",
                beta2,
                max(abs(beta2) / 5, 2.0),
                (beta2 - 100, beta2 + 100),
                _written("fiber.beta2", "ps^2/km"),
            ),
        ]

    def _modulator(self) -> _Parameter:
        part, at = self.job.bench.instruments["modulator"], "instruments.modulator."
        efficiency = _written(at + "efficiency", "%", 0.01)
        if part.v_pi is None:
            return _Parameter(
                "modulator_efficiency", "", part.efficiency, 0.05, (0.2, 5), efficiency
            )
        return _Parameter(
            "v_pi",
            "V",
            part.v_pi / part.efficiency,
            part.v_pi / 20,
            (part.v_pi / 5, part.v_pi * 5),
            lambda v_pi: efficiency(part.v_pi / v_pi),
            "for the stated rf_gain, from which it cannot be told apart",
            lambda v_pi: {at + "v_pi": f"{v_pi:.5g} V", at + "efficiency": "100 %"},
        )
