"""An ensemble of Lorenz systems with each member's gradient, beside diffrax at matched accuracy.

diffrax's state is a tuple of scalars. As one array, it took 2 to 3 times as long.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeAlias

import diffrax
import jax
import numpy as np
from jax import Array, lax

from contender import Numbers
from jax_peer import configure

BINARY = Path(__file__).resolve().parents[2] / "target/peers/cargo/release/lorenz"
ACCURACY, TIGHTEST = 1e-6, 1e-13
# Each serves as both the relative and the absolute tolerance.
LADDER = [10 ** (-rung / 4) for rung in range(20, 41)]
BATCHES = [16, 40, 100, 400, 10_000]
ROUNDS = 5

State: TypeAlias = tuple[Array, Array, Array]
# From a tolerance to the seconds taken, and a row for each member: its value, then its gradient.
Pass = Callable[[float], tuple[float, Numbers]]


def ensemble() -> Numbers:
    """A row of u0 and p for each member: a grid of 100 by 100 around sigma = 10 and rho = 28."""
    sigmas, rhos = np.linspace(9, 11, 100), np.linspace(26, 30, 100)
    return np.array([[1, 1, 1, sigma, rho, 8 / 3] for sigma in sigmas for rho in rhos])


def ours(members: Path, tolerance: float) -> tuple[float, Numbers]:
    seconds, rows = json.loads(subprocess.check_output([BINARY, members, str(tolerance)]))
    return seconds, np.array(rows)


def lorenz(t: Any, u: State, p: State) -> State:
    (x, y, z), (sigma, rho, beta) = u, p
    return sigma * (y - x), x * (rho - z) - y, x * y - beta * z


def solve(member: Array, tolerance: float, **options: Any) -> Any:
    return diffrax.diffeqsolve(
        diffrax.ODETerm(lorenz),
        diffrax.Tsit5(),
        t0=0.0,
        t1=1.0,
        dt0=None,
        y0=tuple(member[:3]),
        args=tuple(member[3:]),
        stepsize_controller=diffrax.PIDController(rtol=tolerance, atol=tolerance),
        # Checking costs time, and a solve that fails cannot be accurate.
        throw=False,
        **options,
    )


def theirs(members: Numbers, batch: int, adjoint: Any, max_steps: int) -> Pass:
    """The tolerance is traced, so that the whole ladder compiles once."""
    derivative = jax.jacfwd if isinstance(adjoint, diffrax.ForwardMode) else jax.grad

    def value(member: Array, tolerance: float) -> tuple[Array, Array]:
        x = solve(member, tolerance, adjoint=adjoint, max_steps=max_steps).ys[0][0]
        return x, x

    def rows(members: Array, tolerance: float) -> Any:
        one = partial(derivative(value, has_aux=True), tolerance=tolerance)
        # This is vmap over each batch in turn.
        return lax.map(one, members, batch_size=batch)

    points = jax.device_put(members)
    compiled = jax.jit(rows).lower(points, ACCURACY).compile()

    def run(tolerance: float) -> tuple[float, Numbers]:
        started = time.perf_counter()
        gradients, values = jax.block_until_ready(compiled(points, tolerance))
        return time.perf_counter() - started, np.column_stack([values, gradients])

    return run


def error(rows: Numbers, reference: Numbers) -> float:
    """The worst of any member, relative to its value or to the largest entry of its gradient."""
    scale = np.abs(reference)
    scale[:, 1:] = scale[:, 1:].max(axis=1, keepdims=True)
    return float(np.max(np.abs(rows - reference) / scale))


def loosest(side: str, run: Pass, reference: Numbers) -> float:
    for tolerance in LADDER:
        if error(run(tolerance)[1], reference) < ACCURACY:
            return tolerance
    sys.exit(f"error: {side} does not reach {ACCURACY:.0e}, even at {LADDER[-1]:.0e}")


@dataclass
class Variant:
    """One way that a side computes the ensemble, and its fastest pass so far."""

    side: str
    formulation: str
    batch: int
    tolerance: float
    run: Pass
    seconds: float = np.inf
    error: float = np.nan

    def time(self, reference: Numbers) -> None:
        seconds, rows = self.run(self.tolerance)
        self.seconds, self.error = min(self.seconds, seconds), error(rows, reference)
        if not self.error < ACCURACY:
            sys.exit(f"error: {self.side} ({self.formulation}) is out by {self.error:.1e}")


def search(members: Numbers, reference: Numbers) -> list[Variant]:
    """diffrax's variants, fastest first: each adjoint at one batch size, and the best at all."""
    middle = BATCHES[len(BATCHES) // 2]
    # Every adjoint differentiates the same steps, so one ladder serves them all.
    tolerance = loosest("diffrax", theirs(members, middle, diffrax.ForwardMode(), 4096), reference)
    attempts = jax.jit(jax.vmap(lambda member: solve(member, tolerance).stats["num_steps"]))
    # The least that will do, since the checkpoints are sized by it.
    steps = int(attempts(members).max())
    adjoints = {
        "RecursiveCheckpointAdjoint": diffrax.RecursiveCheckpointAdjoint(),
        "RecursiveCheckpointAdjoint, a checkpoint a step": diffrax.RecursiveCheckpointAdjoint(
            steps
        ),
        "ForwardMode, jacfwd": diffrax.ForwardMode(),
    }

    def tried(name: str, batch: int) -> Variant:
        run = theirs(members, batch, adjoints[name], steps)
        variant = Variant("diffrax", name, batch, tolerance, run)
        for _ in range(2):
            variant.time(reference)
        print(f"{1e3 * variant.seconds:12,.0f} ms  {name}, batch {batch}", file=sys.stderr)
        return variant

    variants = [tried(name, middle) for name in adjoints]
    best = min(variants, key=lambda variant: variant.seconds).formulation
    variants += [tried(best, batch) for batch in BATCHES if batch != middle]
    return sorted(variants, key=lambda variant: variant.seconds)


def main() -> None:
    # respool's process inherits this, and both sides size their thread pools by it.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    configure()
    members = ensemble()
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, members)
        run = partial(ours, Path(file.name))
        _, reference = run(TIGHTEST)
        tolerance = loosest("respool", run, reference)
        respool = Variant("respool", "ensemble_gradients", len(members), tolerance, run)
        leaders = search(members, reference)[:3]
        # In turn, so that a slow spell falls on all.
        for variant in [respool, *leaders] * ROUNDS:
            variant.time(reference)

    print("| Lorenz | ms | × respool | Tolerance | Error | Batch | Formulation |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for row in respool, min(leaders, key=lambda variant: variant.seconds):
        print(
            f"| {row.side} | {1e3 * row.seconds:,.0f} | {row.seconds / respool.seconds:.2f} "
            f"| {row.tolerance:.1e} | {row.error:.1e} | {row.batch:,} | {row.formulation} |"
        )
    print(
        f"\n{len(members):,} members by Tsit5, each with its gradient in `u0` and `p`, in `f64` on "
        f"one core, best of {ROUNDS}.\nThe error is the worst of any member, against respool at "
        f"{TIGHTEST:.0e}. diffrax {version('diffrax')}, JAX {version('jax')}."
    )


if __name__ == "__main__":
    main()
