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


def norm_inv(p: mpf) -> mpf:
    """The normal quantile, by Newton's method."""
    x = mpf(NormalDist().inv_cdf(float(p)))
    for _ in range(2):
        x -= (mp.ncdf(x) - p) / mp.npdf(x)
    return x


ANGLES = [even(-7, 7), even(-1e6, 1e6), decades(-20, 20), near_right_angle]
FUNCTIONS: dict[str, tuple[Callable[..., mpf], list[Region]]] = {
    "exp": (mp.exp, [even(-1, 1), even(-745, 709), decades(-20, 0)]),
    "ln": (mp.ln, [even(0.5, 2), even(0.999, 1.001), decades(-320, 308)]),
    "sin": (mp.sin, ANGLES),
    "cos": (mp.cos, ANGLES),
    "powf": (
        mp.power,
        [power(even(0.5, 2), 5), power(even(0.5, 2), 708), power(decades(-300, 300), 708)],
    ),
    "erf": (mp.erf, [even(-6, 6), even(0.5, 1.5), decades(-30, 0)]),
    "erfc": (mp.erfc, [even(-6, 6), even(0, 1), even(0, 27)]),
    "norm_cdf": (mp.ncdf, [even(-8, 8), even(-1, 1), even(-38, 0)]),
    "norm_pdf": (mp.npdf, [even(-4, 4), even(-38, 38)]),
    "norm_inv": (norm_inv, [even(0, 1), even(0.9, 1), decades(-300, -1)]),
}


def main() -> None:
    """Print the table."""
    for name, (function, regions) in FUNCTIONS.items():
        for i in range(int(sys.argv[1])):
            x, y = regions[i % len(regions)]()
            exact = function(mpf(x), mpf(y)) if name == "powf" else function(mpf(x))
            nearest = float(exact)
            above = float((exact - nearest) / math.ulp(nearest))
            print(name, repr(x), repr(y), repr(nearest), f"{above:.3f}", sep="\t")


if __name__ == "__main__":
    main()
