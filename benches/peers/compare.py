"""Time respool and its peers on the same draws, check that they agree, and print the table."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import chart
from race import Contender, race
from results import PRICE_ALONE, Result, Results, table

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BINARY = str(ROOT / "target/peers/cargo/release/peers")
BUMP = "bump-and-revalue"

# Enough to hide the cost of a call. Powers of two would put every column in the same cache sets.
SCENARIOS = {"asian": 48_000, "heston": 48_000, "lmm": 9_600}
TOLERANCE = 1e-9
# A finite difference loses half its digits, and more where a scenario's bump crosses a kink.
BUMP_TOLERANCE = 1e-2


def note(message: str) -> None:
    print(message, file=sys.stderr)


def describe(model: str) -> Any:
    return json.loads(subprocess.check_output([BINARY, "describe", model]))


def check(contender: Contender, reference: Sequence[float], labels: Sequence[str]) -> None:
    """Exit unless every variant that ran agrees with the reference."""
    floor = 1e-6 * max(map(abs, reference))
    tolerance = BUMP_TOLERANCE if contender.name == BUMP else TOLERANCE
    count = 1 if contender.name == PRICE_ALONE else len(reference)
    for variant in contender.ranked():
        for label, ours, theirs in zip(
            labels[:count], reference[:count], variant.means, strict=True
        ):
            # Rust writes NaN as null.
            if theirs is None or not abs(theirs - ours) <= tolerance * max(abs(ours), floor):
                sys.exit(
                    f"error: {contender.name} ({variant.formulation}, batch {variant.batch}) gives "
                    f"{theirs} for {label}, but respool gives {ours}; the tolerance is {tolerance}"
                )


def compare(model: str, engines: Sequence[str], rounds: int, folder: Path) -> list[Result]:
    """Each contender's fastest variant on one model."""
    description, scenarios = describe(model), SCENARIOS[model]
    draws = np.random.default_rng(1).standard_normal((scenarios, description["draws"]))
    np.save(folder / "draws.npy", draws)
    np.save(folder / "inputs.npy", description["inputs"])

    def start(name: str, program: Sequence[str], engines: Sequence[str] = ()) -> Contender:
        return Contender(name, [*program, model, str(folder), *engines])

    price = start(PRICE_ALONE, [BINARY, "price"], engines)
    ours = [start(f"respool, {engine}", [BINARY, "gradient"], [engine]) for engine in engines]
    peers = [
        start("Dr.Jit", [sys.executable, str(HERE / "drjit_peer.py")]),
        start("JAX", [sys.executable, str(HERE / "jax_peer.py")]),
        start("echidna", [BINARY, "echidna"]),
    ]
    bump = start(BUMP, [BINARY, "bump"], engines)
    for contender in [price, *ours, *peers]:
        note(f"{model}: compiling and searching {contender.name}")
        contender.search()
        for variant in contender.ranked():
            nanoseconds = 1e9 * variant.seconds / scenarios
            note(f"{nanoseconds:12,.0f} ns  {variant.formulation}, batch {variant.batch}")
    # It only repeats the price-only replay, so that search serves for both.
    replays = bump.variants[price.ranked()[0].index]
    replays.formulation += f", {1 + len(description['inputs'])} replays"
    bump.time(replays)

    note(f"{model}: timing")
    contenders = [price, *ours, *peers, bump]
    race(contenders, rounds)

    labels = [f"{model}'s price", *(f"{model}'s d/d {name}" for name in description["names"])]
    results = []
    for contender in contenders:
        contender.finish()
        check(contender, ours[0].ranked()[0].means, labels)
        best = contender.ranked()[0]
        nanoseconds, own = 1e9 * best.seconds / scenarios, contender in [price, *ours]
        results.append(Result(contender.name, best.formulation, best.batch, nanoseconds, own))
    return results


def caption(rounds: int) -> str:
    """What the table's figures are, and what they were measured with."""
    lock = tomllib.loads((HERE / "Cargo.lock").read_text())
    crates = {package["name"]: package["version"] for package in lock["package"]}
    ask = "import drjit; print(*drjit.detail.llvm_version(), sep='.', end='')"
    llvm = subprocess.check_output([sys.executable, "-c", ask], text=True)
    return (
        "The mean price and its whole gradient on given draws, in `f64` on one core, "
        f"best of {rounds}.\n"
        f"Every result agrees with respool's to {TOLERANCE:.0e}, or {BUMP_TOLERANCE:.0e} for "
        f"{BUMP}, which takes one-sided\n"
        "differences of respool's price-only replay: one run for the base and one for each input.\n"
        f"respool {crates['respool']} on {describe('asian')['instruction_set']}, "
        f"Dr.Jit {version('drjit')} with LLVM {llvm}, JAX {version('jax')}, "
        f"echidna {crates['echidna']}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/peers/run scenarios", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=SCENARIOS, default=list(SCENARIOS), help="default: all")
    add("--engines", nargs="+", default=["simd", "jit"], help="respool's (default: simd jit)")
    add("--rounds", type=int, default=5, help="the fastest counts (default: 5)")
    add("--chart", type=Path, default=ROOT / "docs/peers.svg", help="default: docs/peers.svg")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

    # The contenders inherit this, and size their thread pools by it.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        results: Results = {
            model: compare(model, args.engines, args.rounds, Path(folder)) for model in args.models
        }
    print(table(results), caption(args.rounds), sep="\n\n")
    chart.draw(results, args.chart)
    note(f"wrote {args.chart}")


if __name__ == "__main__":
    main()
