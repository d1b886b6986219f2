"""Print exact values of the vector functions, against which their error is measured.

Usage: python scripts/function_values.py POINTS_PER_FUNCTION > tests/data/functions.tsv

A row is the function, x, y, the nearest double, and how many ulps above that the true value is.
"""

import math
import sys
from collections.abc import Callable
from random import Random
from statistics import NormalDist

from mpmath import mp, mpf

mp.prec = 160
rng = Random(1)

Point = tuple[float, float]
Region = Callable[[], Point]


def even(low: float, high: float) -> Region:
    """Points spread evenly."""
    return lambda: (rng.uniform(low, high), 0.0)


def decades(low: float, high: float) -> Region:
    """Points spread evenly over the powers of ten."""
    return lambda: (10 ** rng.uniform(low, high), 0.0)


def near_right_angle() -> Point:
    """A point at which a sine or cosine nearly vanishes."""
    return rng.randrange(1, 600_000) * math.pi / 2, 0.0


def power(bases: Region, size: float) -> Region:
    """A base, and an exponent for which the power's logarithm is up to size."""

    def point() -> Point:
        x, _ = bases()
        return x, rng.uniform(-size, size) / math.log(x)

    return point


def either_sign(region: Region) -> Region:
    """Its points, half of them negated."""
    return lambda: (rng.choice([-1, 1]) * region()[0], 0.0)


def near_one(side: int) -> Region:
    """Points ever closer to 1, from above or from below."""
    return lambda: (1 + side * 10 ** rng.uniform(-15.5, 0), 0.0)


def pair(region: Region) -> Region:
    """Two of its points, of either sign."""
    return lambda: (either_sign(region)()[0], either_sign(region)()[0])


def norm_inv(p: mpf) -> mpf:
    """The normal quantile, by Newton's method."""
    x = mpf(NormalDist().inv_cdf(float(p)))
    for _ in range(2):
        x -= (mp.ncdf(x) - p) / mp.npdf(x)
    return x


ANGLES = [even(-7, 7), even(-1e6, 1e6), decades(-20, 20), near_right_angle]
FAR_ANGLES = [*ANGLES, either_sign(decades(5, 308))]
ANY_SIZE = either_sign(decades(-320, 308))
SMALL = either_sign(decades(-20, 0))
UNDER_ONE = [even(-1, 1), SMALL, either_sign(near_one(-1))]
LOGARITHMS = [even(0.5, 2), even(0.999, 1.001), decades(-320, 308)]
PAIRS = [
    pair(even(0, 2)),
    pair(decades(-320, 307)),
    pair(decades(-320, -300)),
    pair(decades(300, 307)),
]
FUNCTIONS: dict[str, tuple[Callable[..., mpf], list[Region]]] = {
    "exp": (mp.exp, [even(-1, 1), even(-745, 709), decades(-20, 0)]),
    "ln": (mp.ln, LOGARITHMS),
    "sin": (mp.sin, FAR_ANGLES),
    "cos": (mp.cos, FAR_ANGLES),
    "powf": (
        mp.power,
        [power(even(0.5, 2), 5), power(even(0.5, 2), 708), power(decades(-320, 300), 709)],
    ),
    "erf": (mp.erf, [even(-6, 6), even(0.5, 1.5), decades(-30, 0)]),
    "erfc": (mp.erfc, [even(-6, 6), even(0, 1), even(0, 27)]),
    "norm_cdf": (mp.ncdf, [even(-8, 8), even(-1, 1), even(-38, 0)]),
    "norm_pdf": (mp.npdf, [even(-4, 4), even(-38, 38)]),
    "norm_inv": (norm_inv, [even(0, 1), even(0.9, 1), decades(-300, -1)]),
    "exp2": (lambda x: mp.power(2, x), [even(-1, 1), even(-1074, 1023), SMALL]),
    "exp_m1": (mp.expm1, [even(-2, 2), even(-50, 50), even(0, 709), SMALL]),
    "log2": (lambda x: mp.log(x, 2), LOGARITHMS),
    "log10": (mp.log10, LOGARITHMS),
    "ln_1p": (mp.log1p, [even(-1, 2), SMALL, decades(-320, 308)]),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), [even(-8, 8), ANY_SIZE]),
    "hypot": (mp.hypot, PAIRS),
    "tan": (mp.tan, FAR_ANGLES),
    "asin": (mp.asin, UNDER_ONE),
    "acos": (mp.acos, UNDER_ONE),
    "atan": (mp.atan, [even(-3, 3), SMALL, ANY_SIZE]),
    "atan2": (mp.atan2, PAIRS),
    "sinh": (mp.sinh, [even(-2, 2), even(-50, 50), even(-710.4, 710.4), SMALL]),
    "cosh": (mp.cosh, [even(-2, 2), even(-710.4, 710.4), SMALL]),
    "tanh": (mp.tanh, [even(-2, 2), even(-25, 25), SMALL]),
    "asinh": (mp.asinh, [even(-3, 3), SMALL, decades(0, 20), ANY_SIZE]),
    "acosh": (mp.acosh, [near_one(1), decades(0, 20), decades(0, 308)]),
    "atanh": (mp.atanh, UNDER_ONE),
}
BINARY = {"powf", "hypot", "atan2"}


def main() -> None:
    """Print the table."""
    for name, (function, regions) in FUNCTIONS.items():
        for i in range(int(sys.argv[1])):
            x, y = regions[i % len(regions)]()
            exact = function(mpf(x), mpf(y)) if name in BINARY else function(mpf(x))
            nearest = float(exact)
            above = float((exact - nearest) / math.ulp(nearest))
            print(name, repr(x), repr(y), repr(nearest), f"{above:.3f}", sep="\t")


if __name__ == "__main__":
    main()
