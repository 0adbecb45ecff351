"""The methods' numbers, and the coefficients of those that are splittings.

A step of a splitting alternates Kerr kicks with dispersive drifts. It starts with a kick, and is
symmetric about its middle drift. Each table gives (kick, drift) up to there, as shares of the step.
"""

import numpy as np
from numpy.polynomial import Legendre
from numpy.typing import NDArray

SIXTH_ORDER, LOBATTO, STRANG, RK4IP = range(4)
BY_NAME = {"splitting": SIXTH_ORDER, "strang": STRANG, "rk4ip": RK4IP}

# These meet the eight conditions for a Runge-Kutta-Nyström splitting of order six. The four
# degrees of freedom that remain were fitted to give the least error on random combs.
_SIXTH_ORDER = [
    (0.04951720534856876, 0.13119841615367073),
    (0.17118699495122872, 0.2509676578189055),
    (-0.051604813149151905, -0.45268095691692223),
    (-0.00306119242132587, 0.33375112207494034),
    (0.09501297270570119, 0.1367491437442407),
    (0.23894883256497906, 0.20002923425032984),
]
MOST_DISTINCT_DRIFTS = len(_SIXTH_ORDER)
KICKS_A_STEP = 2 * MOST_DISTINCT_DRIFTS - 1


def _lobatto(drifts: int) -> NDArray[np.float64]:
    """Kicks at the Gauss-Lobatto nodes: order 2 `drifts` in the terms linear in γ, otherwise two.

    Laskar and Robutel, Celest. Mech. Dyn. Astron. 80 (2001) 39. With one drift it is Strang's.
    """
    polynomial, half = Legendre.basis(drifts), (drifts + 1) // 2
    nodes = np.r_[-1.0, polynomial.deriv().roots().real, 1.0]
    weights = 1 / (drifts * (drifts + 1) * polynomial(nodes) ** 2)
    table = np.c_[weights[:half], np.diff(nodes)[:half] / 2]
    return np.pad(table, ((0, MOST_DISTINCT_DRIFTS - half), (0, 0)))


# By (method, stage).
_TABLES = np.array([_SIXTH_ORDER, _lobatto(KICKS_A_STEP), _lobatto(1)], np.float64)
KICKS, DRIFTS = _TABLES[..., 0].copy(), _TABLES[..., 1].copy()
DISTINCT_DRIFTS = np.count_nonzero(DRIFTS, axis=1)
