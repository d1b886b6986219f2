"""A contender's side of the exchange with compare.py.

A contender is a process, started with a model's name and a folder that holds inputs.npy and
draws.npy. It prints its variants as one line of JSON: [[formulation, batch size], ...]. Then for
each index that it reads it makes one pass over all the draws with that variant, and prints
[seconds, [mean price, gradient...]]. Compiling and laying out the draws are not timed.
"""

import json
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Numbers: TypeAlias = NDArray[np.float64]
# Gives the price and then its gradient, summed over all the draws.
Pass = Callable[[], Numbers]
# Makes a pass from the inputs and the draws, which are indexed by batch, draw and scenario.
Formulation = Callable[[Numbers, Numbers], Pass]


def serve(models: Mapping[str, Mapping[str, Formulation]], batches: Iterable[int]) -> None:
    """Offer each formulation of the model at each batch size, and time those asked for."""
    formulations, folder = models[sys.argv[1]], Path(sys.argv[2])
    inputs, draws = np.load(folder / "inputs.npy"), np.load(folder / "draws.npy")
    sizes = [batch for batch in batches if len(draws) % batch == 0]
    variants = [(name, batch) for name in formulations for batch in sizes]

    @cache
    def compiled(name: str, batch: int) -> Pass:
        batched = draws.reshape(-1, batch, draws.shape[1]).transpose(0, 2, 1)
        run = formulations[name](inputs, np.ascontiguousarray(batched))
        # Twice, since dr.freeze may trace its second call as well.
        run()
        run()
        return run

    print(json.dumps(variants), flush=True)
    for line in sys.stdin:
        run = compiled(*variants[int(line)])
        started = time.perf_counter()
        sums = run()
        seconds = time.perf_counter() - started
        print(json.dumps([seconds, (sums / len(draws)).tolist()]), flush=True)
