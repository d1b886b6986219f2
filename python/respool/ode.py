"""Ordinary differential equations, with exact gradients of what was computed.

`solve` is the short way. For more, a `Leaf` chooses a method, a `Schedule` combines leaves and
maps, and a `Solver` adds the span and a functional.

Each function is recorded once, like any model. It gets the state `u` and the parameters `p` as
arrays of recorded values, and gives a list or an array.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypedDict, Unpack

from numpy.typing import ArrayLike

from ._arrays import Array
from ._errors import SolveStoppedError, check_keywords
from ._respool import Checkpoint, Ensemble, Results, RunTape, Solution, Solver, Var

__all__ = [
    "Checkpoint",
    "Ensemble",
    "Leaf",
    "LeafSettings",
    "Limits",
    "ProblemSettings",
    "Results",
    "Root",
    "RunTape",
    "Schedule",
    "Solution",
    "SolveStoppedError",
    "Solver",
    "solve",
]

Function: TypeAlias = Callable[[Array, Array, Var], Any]
"""Of `(u, p, t)`."""
Map: TypeAlias = Callable[[Array, Array, Var, Var], Any]
"""Of `(u, p, t, dt)`, where the interval is from `t` to `t + dt`."""


class LeafSettings(TypedDict, total=False):
    """How a leaf chooses its steps.

    rtol, atol: The tolerances, by default 1e-3 and 1e-6. `atol` may have one for each component.
    dt: A fixed step, without error control. `math.inf` is one step over each interval.
    dt0, dtmin, dtmax: The first adaptive step, that at which to give up, and the longest.
    maxiters: The most attempts in one invocation.
    reject_negative: Components that no step may leave negative.
    clip_negative: Components that are set to zero instead.
    plus: More operators to add to the right-hand side.
    carry_integral: Whether this leaf computes the integral, rather than the schedule's last.
    """

    rtol: float
    atol: ArrayLike
    dt: float | None
    dt0: float | None
    dtmin: float | None
    dtmax: float | None
    maxiters: int | float | None
    reject_negative: Sequence[int] | None
    clip_negative: Sequence[int] | None
    plus: Sequence[Function] | None
    carry_integral: bool | None


class ProblemSettings(TypedDict, total=False):
    """What a `Solver` takes. Its functional is the sum of the observed terms and the integral.

    outputs_at: Increasing times at which to keep the state.
    observe: Pairs of a time and a term of the functional.
    integrate: A function to integrate over the span.
    macro_step: The length of the intervals that the schedule's root is given.
    macro_limits: Bounds on that length instead. A schedule that is one leaf needs neither.
    memory_budget: The most bytes that a gradient keeps in states. The default is 256 MB.
    """

    outputs_at: ArrayLike | None
    observe: Sequence[tuple[float, Function]] | None
    integrate: Function | None
    macro_step: float | None
    macro_limits: Limits | None
    memory_budget: int | float | None


class _Settings(LeafSettings, ProblemSettings):
    pass


class Limits:
    """Named bounds on an interval's length, each a number or a function. The least applies.

    With a `resolution`, a length is rounded down to a multiple of that.
    """

    def __init__(
        self, bounds: Mapping[str, float | Function], *, resolution: float | None = None
    ) -> None:
        self._node = "limits", (bounds, resolution)


class Schedule:
    """A tree of nodes, each of which advances the state over the interval that it is given."""

    def __init__(self, kind: str, *parts: object) -> None:
        self._node = kind, parts

    @staticmethod
    def sequence(children: Iterable[Schedule]) -> Schedule:
        """Each child in turn, over the whole interval."""
        return Schedule("sequence", *children)

    @staticmethod
    def strang(children: Iterable[Schedule]) -> Schedule:
        """Strang's splitting: the last child over the whole, between halves of the others."""
        return Schedule("strang", *children)

    @staticmethod
    def map(map: Map) -> Schedule:
        """Replaces the state with `map(u, p, t, dt)`."""
        return Schedule("map", map)

    def subcycle(self, count: int) -> Schedule:
        """This, over each of `count` equal parts of the interval."""
        return Schedule("subcycle", self, count)

    def subcycle_within(self, limits: Limits) -> Schedule:
        """This, over parts of the interval that are as long as the limits allow."""
        return Schedule("subcycle_within", self, limits)

    def every(self, period: float, phase: float = 0.0) -> Schedule:
        """This, only in an interval that holds one of `phase + k * period`, for k = 0, 1, …"""
        return Schedule("every", self, period, phase)


class Leaf(Schedule):
    """Integrates u′ = `rhs(u, p, t)`, with `LeafSettings`.

    The adaptive methods are `tsit5` and `bs3`, and for stiff problems `rodas5p`, `rosenbrock23`
    and `trbdf2`. `rk4`, `ssprk33` and `euler` need `dt`.
    """

    def __init__(self, method: str, rhs: Function, **settings: Unpack[LeafSettings]) -> None:
        check_keywords(settings, LeafSettings)
        native: dict[str, object] = dict(settings)
        native["tolerances"] = native.pop("rtol", 1e-3), native.pop("atol", 1e-6)
        if all(native.get(name) is not None for name in ("reject_negative", "clip_negative")):
            raise ValueError("a leaf either rejects negative components or clips them")
        super().__init__("leaf", method, rhs, native)


class Root(Schedule):
    """Solves `residual(u, p, t, dt) = 0` for the components `unknowns`, by Newton's method."""

    def __init__(
        self,
        unknowns: Sequence[int],
        residual: Map,
        *,
        tolerance: float | None = None,
        maxiters: int | None = None,
    ) -> None:
        super().__init__("root", unknowns, residual, {"tolerance": tolerance, "maxiters": maxiters})


def solve(
    rhs: Function,
    u0: ArrayLike,
    span: tuple[float, float],
    p: ArrayLike | None = None,
    method: str = "tsit5",
    **settings: Unpack[_Settings],
) -> Solution:
    """Solves u′ = `rhs(u, p, t)` over the span, by one of the methods of `Leaf`.

    The keywords are those of `LeafSettings` and `ProblemSettings`. To solve again from other
    numbers without recording again, keep a `Solver`.
    """
    check_keywords(settings, _Settings)
    of_problem: dict[str, Any] = dict(settings)
    of_leaf = {key: of_problem.pop(key) for key in settings if key in LeafSettings.__annotations__}
    return Solver(Leaf(method, rhs, **of_leaf), u0, span, p, **of_problem).solve()
