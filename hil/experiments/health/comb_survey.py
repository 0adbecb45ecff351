"""The optical checks of a comb bench. The margins are our choice."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from hil.bench import Bench
from hil.errors import NotMeasuredError
from hil.experiments.elm.protocol import Comb
from hil.experiments.health.comb_probes import DEPTH, NO_MONITOR, CombProbes, depth_from
from hil.experiments.health.findings import Quantity
from hil.experiments.health.survey import Survey
from hil.profile import BLOCK_ALL, BLOCKED
from hil.records import Records
from hil.steps import Changes, Stage, Step
from hil.units import decibels

POSITION_MARGIN = 1 / 16  # of the line spacing
DEPTH_MARGIN = 0.04
LOSS_MARGIN = 0.5  # dB, for losses and attenuations
LINEARITY_MARGIN = 0.3  # dB
LEAK_MARGIN = 3.0  # dB
DRIFT_MARGIN = 1.0  # per cent, over the check
NOISE_MARGIN = 0.5  # of the stated noise
SETTLED = 0.02  # of the change

ATTENUATIONS = {"selector": (5.0, 10.0, 20.0), "encoder": (5.0, 10.0, 15.0)}
_LEAK_READINGS = 8
_MOST_PORTS = 8


class CombSurvey(Survey):
    def __init__(self, bench: Bench, comb: Comb) -> None:
        super().__init__(bench)
        self.probes = probes = CombProbes(bench, self.limits, comb)
        self.dark, self.lit = probes.dark, probes.lit
        self.parts, self.selector = bench.instruments, bench.selector
        ports = min(self.parts[self.selector].ports, self.parts["detector"].ports, _MOST_PORTS)
        self.ports = 1 if self.selector == "detector" else ports
        self.powers = (probes.low_power, probes.power)
        # For each part whose settling can be seen: where to look, and the two states.
        self.toggles: dict[str, tuple[Changes, Changes, Changes]] = {
            self.selector: ({}, probes.line(2), probes.line(0)),
            "encoder": (probes.line(2), probes.mask((1.5, 6.5), (BLOCKED,)), probes.sidebands(0.0)),
            "modulator": (probes.line(1), {DEPTH: comb.depth / 2}, {DEPTH: comb.depth}),
        }

    def stages(self, store: Records) -> Iterator[Stage]:
        probes, possible = self.probes, partial(self.limits.if_allowed, reasons=self.skipped)
        probes.found = dict.fromkeys(probes.found, 0.0)
        yield probes.dark_stage()
        if "amplifier" in self.parts:
            yield probes.monitor_stage()
        for name in self.toggles:
            for stage in possible(self._settling_stage(name)):
                yield stage
                if next(self._settling(store, name)).value > self.parts[name].settle:
                    self.skipped["the other optical checks"] = f"the {name} does not settle in time"
                    return
        ports = [probes.select(-1.5, 1.5, port=port + 1) for port in range(self.ports)]
        yield from possible(probes.carrier_only("transmission", ports))
        for name in (self.selector, "encoder"):
            for stage in possible(probes.scan_stage(name)):
                yield stage
                # Follow a comb that has moved, so that it fails this check alone.
                position = probes.position(store, name)
                if POSITION_MARGIN < abs(position) / probes.comb.spacing < 0.6:
                    probes.found[name] = position
        far_lines = {probes.source: probes.low_power} | probes.select(1.5, 4.5)
        wide = partial(probes.select, -1.5, 1.5)
        for stage in (
            probes.stage("modulation depth", {}, [probes.line(line) for line in (-1, 0, 1)]),
            probes.carrier_only(
                "selector attenuation", [wide(x) for x in (0.0, *ATTENUATIONS["selector"])]
            ),
            probes.carrier_only(
                "selector extinction", [wide(), *[{probes.selection: BLOCK_ALL}] * _LEAK_READINGS]
            ),
            probes.stage(
                "encoder attenuation",
                far_lines,
                [
                    probes.sidebands(x) | view
                    for x in (0.0, *ATTENUATIONS["encoder"])
                    for view in (probes.select(1.5, 4.5), probes.line(0))
                ],
            ),
            probes.stage(
                "encoder extinction",
                far_lines,
                [probes.sidebands(0.0), *[probes.sidebands(BLOCKED)] * _LEAK_READINGS],
            ),
            probes.carrier_only(
                "launch power", [ports[0] | {probes.source: power} for power in self.powers]
            ),
        ):
            yield from possible(stage)

    def quantities(self, store: Records) -> Iterator[Quantity]:
        estimates: list[Callable[[Records], Iterator[Quantity]]] = [
            self._darkness,
            self._seed,
            *(partial(self._settling, name=name) for name in self.toggles),
            self._transmission,
            *(partial(self._position, name=name) for name in (self.selector, "encoder")),
            self._depth,
            *(
                partial(check, name=name)
                for name in ATTENUATIONS
                for check in (self._attenuation, self._extinction)
            ),
            self._launch,
        ]
        for estimate in estimates:
            with suppress(NotMeasuredError):
                yield from estimate(store)

    def _present(self, *names: str) -> list[str]:
        """Those of these parts that the bench has."""
        passive = {"fiber", *(["attenuator"] if self.bench.attenuator.loss else [])}
        return [name for name in names if name in self.parts or name in passive]

    def _delays(self, name: str) -> list[float]:
        stated = self.parts[name].settle
        return [stated / 2, *(stated + share * max(stated, 0.05) for share in (0, 0.5, 1, 3))]

    def _settling_stage(self, name: str) -> Stage:
        view, before, after = self.toggles[name]
        delays = self._delays(name)
        pairs = [(Step(before, after=delays[-1]), Step(after, after=delay)) for delay in delays]
        return self.probes.stage(
            f"{name} settling", view, [step for pair in pairs for step in pair]
        )

    def _settling(self, store: Records, name: str) -> Iterator[Quantity]:
        """The shortest of the tried delays from which on the reading is final."""
        readings, delays = self.probes.light(store, f"{name} settling"), self._delays(name)
        change, final = abs(readings[-1] - readings[-2]), readings[-1]
        unsettled = np.flatnonzero(np.abs(readings[1::2] - final) > SETTLED * change)
        time = delays[unsettled[-1] + 1 if len(unsettled) else 0]
        suspects = [name]
        if change <= max(0.2 * abs(final), 10 * self.parts["detector"].noise):
            time = 2 * delays[-1]  # nothing moved, or no light came to show it
            suspects += (
                self._present("selector", "fiber", "detector") if name == self.selector else []
            )
        stated = self.parts[name].settle
        yield Quantity(
            f"{name} settling time", time, "s", 0.0, list(dict.fromkeys(suspects)), True, stated
        )

    def _darkness(self, store: Records) -> Iterator[Quantity]:
        dark, part = store.readings("dark").values[:, : self.ports], self.parts["detector"]
        noise = part.noise or math.inf
        level = dark.mean(axis=0)[np.argmax(np.abs(dark.mean(axis=0) - part.dark))]
        margin = max(5 * noise, abs(part.dark) / 2)
        yield Quantity("detector dark level", float(level), "W", margin, ["detector"])
        margin = noise * max(NOISE_MARGIN, 5 / math.sqrt(2 * len(dark)))
        rms = float(dark.std(axis=0, ddof=1).max())
        yield Quantity("detector noise", rms, "W", margin, ["detector"], True, part.noise)

    def _seed(self, store: Records) -> Iterator[Quantity]:
        power = float(store.readings("amplifier input").values[0])
        if power != NO_MONITOR:
            loss = _loss(power, self.lit["laser", "power"])
            suspects = ["laser", "modulator", "encoder", "amplifier"]
            yield Quantity("insertion loss up to the amplifier", loss, "dB", LOSS_MARGIN, suspects)

    def _path(self) -> list[str]:
        first = ["amplifier"] if "amplifier" in self.parts else ["laser", "modulator", "encoder"]
        return self._present(*first, "fiber", "attenuator", "selector", "detector")

    def _transmission(self, store: Records) -> Iterator[Quantity]:
        readings = self.probes.light(store, "transmission", slice(None))
        losses = [_loss(readings[port, port], self.probes.power) for port in range(self.ports)]
        yield Quantity("insertion loss to the detector", losses[0], "dB", LOSS_MARGIN, self._path())
        for port, loss in enumerate(losses[1:], start=2):
            name = f"loss of port {port} over port 1"
            yield Quantity(name, loss - losses[0], "dB", LOSS_MARGIN, ["selector", "detector"])

    def _position(self, store: Records, name: str) -> Iterator[Quantity]:
        position, margin = (
            self.probes.position(store, name),
            POSITION_MARGIN * self.probes.comb.spacing,
        )
        yield Quantity(f"comb position on the {name}", position, "Hz", margin, ["laser", name])

    def _depth(self, store: Records) -> Iterator[Quantity]:
        depth = depth_from(*self.probes.light(store, "modulation depth"))
        yield Quantity(
            "modulation depth", depth, "rad", DEPTH_MARGIN * self.probes.comb.depth, ["modulator"]
        )

    def _attenuation(self, store: Records, name: str) -> Iterator[Quantity]:
        light = self.probes.light(store, f"{name} attenuation")
        if name == "encoder":  # against the carrier, since an amplifier makes up for what is taken
            light = light[::2] / np.maximum(light[1::2], 1e-18)
        whole, *readings = light
        for asked, reading in zip(ATTENUATIONS[name], readings, strict=True):
            title = f"{name} attenuation at {asked:g} dB"
            yield Quantity(
                title, _loss(reading, whole), "dB", LOSS_MARGIN, self._present(name, "detector")
            )

    def _extinction(self, store: Records, name: str) -> Iterator[Quantity]:
        whole, *blocked = self.probes.light(store, f"{name} extinction")
        floor = 3 * self.parts["detector"].noise + 1e-6 * whole  # what is under it counts as none
        leak = -_loss(max(float(np.mean(blocked)), 0.0) + floor, whole)
        suspects = list(dict.fromkeys(self._present(name, self.selector)))
        yield Quantity(f"{name} leak when blocked", leak, "dB", LEAK_MARGIN, suspects, True)

    def _launch(self, store: Records) -> Iterator[Quantity]:
        low, high = self.probes.light(store, "launch power")
        excess = _loss(high, low) - _loss(self.powers[1], self.powers[0])
        suspects = [self.probes.source[0], "fiber", "detector"]
        yield Quantity("compression with launch power", excess, "dB", LINEARITY_MARGIN, suspects)
        first = self.probes.light(store, "transmission")[0]
        drift = 100 * (high - first) / max(abs(first), 1e-18)
        yield Quantity("drift during the check", float(drift), "%", DRIFT_MARGIN, self._path())


def _loss(out: float, into: float) -> float:
    return decibels(max(into, 1e-18) / max(out, 1e-18))
