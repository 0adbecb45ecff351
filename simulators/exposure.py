"""The most and least light that reaches each part of a bench."""

from collections.abc import Collection

import numpy as np

from hil.backend import Exposure
from hil.bench import Bench
from hil.profile import PASS_ALL
from hil.units import ratio

from .comb_optics import CombOptics, Floats, Source, batches

BRILLOUIN_WIDTH = 30e6  # Hz, of the gain in standard fibre


def comb_exposure(optics: CombOptics, visited: Collection[Source]) -> dict[str, Exposure]:
    """Over the visited states, and each of them with the filters in transit."""
    parts = optics.parts
    exposure: dict[str, Exposure] = {}
    sources = list({*visited, *(source._replace(mask=PASS_ALL) for source in visited)})

    def probe(name: str, power: Floats) -> None:
        total, before = power.sum(axis=1), exposure.get(name, Exposure(0.0, 0.0, np.inf))
        exposure[name] = Exposure(
            max(before.total, float(total.max())),
            max(before.line, float(power.max())),
            min(before.least, float(total[in_use].min(initial=np.inf))),
        )

    for batch in batches(sources):
        chosen = [sources[index] for index in batch]
        in_use = [source.pump > 0 or "amplifier" not in parts for source in chosen]
        power = optics.delivered(chosen, probe=probe)[1]
        if "selector" in parts:
            probe("selector", power)
            power = power * ratio(-parts["selector"].loss)
        probe("detector", power)
    return exposure


def link_exposure(
    bench: Bench, visited: Collection[Source], bandwidth: float
) -> dict[str, Exposure]:
    """At the link's nominal drive. A line is what lies within the Brillouin gain's width."""
    link, fiber = bench.link, bench.fiber
    assert link
    peaks = {"fiber": 0.0, "spool": 0.0, "attenuator": 0.0}
    for source in visited:
        launched, first_span = source.power * ratio(-link.modulator_loss), np.max(source.length)
        amplified = link.levels(fiber, first_span, source.attenuation)[:-1]
        for name, level in (
            ("fiber", max([1.0, *amplified])),
            ("spool", 1.0),
            ("attenuator", ratio(-fiber.loss * first_span)),
        ):
            peaks[name] = max(peaks[name], launched * level)
    share = BRILLOUIN_WIDTH / (BRILLOUIN_WIDTH + bandwidth)
    return {name: Exposure(total, total * share, 0.0) for name, total in peaks.items()}
