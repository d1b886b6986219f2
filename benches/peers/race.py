"""Timing contenders against each other: the other side of the exchange in contender.py."""

import json
import math
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

# A variant within this factor of the fastest may only have been unlucky, so it stays in the search.
CLOSE = 1.15
# Seconds. A shorter pass is repeated, since one interruption can double its time.
STEADY = 0.15


@dataclass
class Variant:
    """One way that a contender computes a workload, and its fastest pass so far."""

    index: int
    formulation: str
    batch: int
    seconds: float = math.inf
    # The mean price, and then its gradient.
    means: list[float] = field(default_factory=list)


class Contender:
    """A process that stays alive, so that a slow spell of the machine falls on all in turn."""

    def __init__(self, name: str, command: Sequence[str]) -> None:
        self.name = name
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.variants = [Variant(index, *offer) for index, offer in enumerate(self.read())]

    def read(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"error: {self.name} stopped with status {self.process.wait()}")
        return json.loads(line)

    def time(self, variant: Variant) -> None:
        assert self.process.stdin
        spent = 0.0
        while spent < STEADY:
            self.process.stdin.write(b"%d\n" % variant.index)
            self.process.stdin.flush()
            seconds, variant.means = self.read()
            variant.seconds = min(variant.seconds, seconds)
            spent += seconds

    def ranked(self) -> list[Variant]:
        """The variants that have run, fastest first."""
        timed = (variant for variant in self.variants if variant.means)
        return sorted(timed, key=lambda variant: variant.seconds)

    def leaders(self) -> list[Variant]:
        """The fastest variant, and those close to it."""
        ranked = self.ranked()
        return [variant for variant in ranked if variant.seconds <= CLOSE * ranked[0].seconds]

    def search(self) -> None:
        """Try each formulation at its middle batch size, and the leaders at all the others."""
        sizes: dict[str, list[Variant]] = {}
        for variant in self.variants:
            sizes.setdefault(variant.formulation, []).append(variant)
        for variants in sizes.values():
            self.time(variants.pop((len(variants) - 1) // 2))
        for leader in self.leaders():
            for variant in sizes[leader.formulation]:
                self.time(variant)

    def finish(self) -> None:
        """End the process, once it is clear that none of its threads has left our core."""
        threads = os.listdir(f"/proc/{self.process.pid}/task")
        if any(os.sched_getaffinity(int(id)) != os.sched_getaffinity(0) for id in threads):
            sys.exit(f"error: {self.name} has a thread on another core")
        self.process.communicate()


def race(contenders: Sequence[Contender], rounds: int) -> None:
    """Time each contender's best two variants again, in turn."""
    for _ in range(rounds):
        for contender in contenders:
            for variant in contender.leaders()[:2]:
                contender.time(variant)
