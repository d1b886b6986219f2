"""A row of results for each row of a table of inputs."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _respool, _settings
from ._errors import UnknownNameError, no_such, warn
from ._floats import floats
from ._progress import Progress
from ._respool import Tape
from ._settings import Changes, Inputs, Names


class Batch:
    """Takes tables of the same inputs, as `Simulation.batch` makes it."""

    def __init__(
        self, tape: Tape, settings: Mapping[str, Any], changes: Changes, inputs: Names
    ) -> None:
        self._changes = changes
        self._inputs = _settings.names(inputs, "columns")
        self._native = _respool.Batch(tape, settings, self._inputs)

    @property
    def columns(self) -> list[str]:
        """The names of a row's results, such as `price` and `d_price/d_spot`."""
        return self._native.columns

    def replay(
        self,
        table: Any,
        inputs: Inputs | None = None,
        *,
        start_at: int = 0,
        progress: Progress = False,
    ) -> Any:
        """The outputs of each row, and then each output's gradient.

        A pandas frame gives a frame with the same index, a mapping of columns gives a `dict`, and
        anything else is an array and gives one. A `float64` array in C or Fortran order is read in
        place. Row i has the draws of scenario `start_at + i`. NaN and infinities among the results
        stay, with a warning.
        """
        pandas = sys.modules.get("pandas")
        if pandas and isinstance(table, pandas.DataFrame):
            results = self.replay(self._chosen(table), inputs, start_at=start_at, progress=progress)
            return pandas.DataFrame(results, table.index, self.columns, copy=False)
        if isinstance(table, Mapping):
            results = self.replay(self._chosen(table), inputs, start_at=start_at, progress=progress)
            return dict(zip(self.columns, results.T, strict=True))

        changes = self._changes + _settings.changes(inputs)
        results, not_finite = self._native.replay(table, start_at, changes, progress)
        if not_finite:
            count, first, column = not_finite
            warn(
                f"{count} of {len(results)} rows are not finite; "
                f"the first is row {first - start_at}, in `{self.columns[column]}`"
            )
        return results

    def _chosen(self, table: Any) -> Any:
        """The batch's columns of a frame or a mapping, in the batch's order."""
        for name in self._inputs:
            if name not in table:
                raise UnknownNameError(no_such("column", name, map(str, table)))
        if isinstance(table, Mapping):
            return np.column_stack([floats(table[name]) for name in self._inputs])
        return table[self._inputs].to_numpy()
