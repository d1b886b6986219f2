"""Showing how far a call is."""

from collections.abc import Callable
from typing import TypeAlias

Callback: TypeAlias = Callable[[int, int], object]
Progress: TypeAlias = bool | Callback | None


def callback(progress: Progress) -> Callback | None:
    """What to call with the work done and the total. A bar closes when that is dropped."""
    if progress is None or progress is False:
        return None
    if callable(progress):
        return progress
    if progress is not True:
        raise TypeError(f"progress: expected a bool or a function, found {progress!r}")

    from tqdm.auto import tqdm

    bar = tqdm(unit="", unit_scale=True)

    def show(done: int, total: int) -> None:
        bar.total = total
        bar.update(done - bar.n)

    return show
