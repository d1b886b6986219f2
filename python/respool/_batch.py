"""A row of results for each row of a table of inputs."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _respool, _settings
from ._errors import UnknownNameError, no_such, warn
from ._floats import Floats, floats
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

        A pandas frame gives a frame with the same index, a mapping or a record array gives a
        `dict`, and anything else is an array and gives one. A `float64` array in C or Fortran order
        is read in place. Row i has the draws of scenario `start_at + i`. NaN and infinities among
        the results stay, with a warning.
        """
        if (columns := by_name(table)) is None:
            return self._replay(table, inputs, start_at, progress)
        for name in self._inputs:
            if name not in columns:
                raise UnknownNameError(no_such("column", name, map(str, columns)))
        if isinstance(columns, Mapping):
            rows = np.column_stack([floats(columns[name]) for name in self._inputs])
            results = self._replay(rows, inputs, start_at, progress)
            return dict(zip(self.columns, results.T, strict=True))
        results = self._replay(columns[self._inputs].to_numpy(), inputs, start_at, progress)
        return sys.modules["pandas"].DataFrame(results, columns.index, self.columns, copy=False)

    def _replay(
        self, table: Any, inputs: Inputs | None, start_at: int, progress: Progress
    ) -> Floats:
        changes = self._changes + _settings.changes(inputs)
        results, not_finite = self._native.replay(table, start_at, changes, progress)
        if not_finite:
            count, first, column = not_finite
            warn(
                f"{count} of {len(results)} rows are not finite; "
                f"the first is row {first - start_at}, in `{self.columns[column]}`"
            )
        return results


def by_name(table: Any) -> Any:
    """The table as a frame or a mapping, if its columns have names."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(table, pandas.Series) and table.name is not None:
        return table.to_frame()
    if isinstance(table, np.ndarray) and table.dtype.names:
        return {name: table[name] for name in table.dtype.names}
    is_frame = pandas and isinstance(table, pandas.DataFrame)
    return table if is_frame or isinstance(table, Mapping) else None
