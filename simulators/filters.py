"""A simulated filter: its response, and the faults that no bench file would know of."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hil import filter_response
from hil.filter_response import Bins
from hil.parts import FilterPart
from hil.profile import BLOCKED, Profile

from .noise import complex_normal


def transmission(
    part: FilterPart, profiles: Sequence[Profile], bins: Bins, port: int, seed: int
) -> NDArray[np.complex128]:
    if port == part.stuck_port:
        profiles = [
            p._replace(attenuation=(BLOCKED,) * len(p.port), outside=BLOCKED) for p in profiles
        ]
    elif part.attenuation_error:
        profiles = [_with_error(profile, part.attenuation_error, seed) for profile in profiles]
    return filter_response.transmission(part, profiles, bins, port)


def _with_error(profile: Profile, rms: float, seed: int) -> Profile:
    """The same band at the same attenuation always errs alike, so averaging cannot cure it."""
    asked = np.array(profile.attenuation)
    keys = np.column_stack(
        [np.ceil(np.array(profile.edges[:-1]) / 1e9), np.minimum(asked, 999) * 100]
    )
    error = rms * complex_normal(seed, "attenuation", keys.round(), 1).real[:, 0]
    return profile._replace(attenuation=tuple(asked + error))
