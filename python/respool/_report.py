"""The result of a run."""

from __future__ import annotations

import html
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._errors import UnknownNameError, no_such, warn
from ._floats import Floats

if TYPE_CHECKING:
    import pandas as pd


class Estimate(NamedTuple):
    """A mean over scenarios, and its standard error. One random scenario has none."""

    value: float
    std_error: float | None

    def __float__(self) -> float:
        return self.value


class Tabular:
    """A result that has the command line's JSON and table, and a frame. It pickles."""

    _COLUMNS: Sequence[str]

    def __init__(self, rendered: tuple[str, str]) -> None:
        self._json, self._text = rendered
        self._document: dict[str, Any] = json.loads(self._json)
        for message in self.warnings:
            warn(message)

    @property
    def warnings(self) -> list[str]:
        """What to know about these numbers. Each was also issued as a `RespoolWarning`."""
        return list(self._document.get("warnings", ()))

    def to_dict(self) -> dict[str, Any]:
        """The JSON of the command line."""
        document: dict[str, Any] = json.loads(self._json)
        return document

    def to_frame(self) -> pd.DataFrame:
        """The CSV of the command line, as a pandas frame."""
        import pandas as pd

        return pd.DataFrame(list(self._rows()), columns=list(self._COLUMNS))

    def _rows(self) -> Iterator[Sequence[object]]:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return self._json == other._json if isinstance(other, Tabular) else NotImplemented

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        caption = html.escape(self._text.partition("\n")[0])
        rows = [_row("th", self._COLUMNS), *(_row("td", row) for row in self._rows())]
        return f"<table><caption>{caption}</caption>{''.join(rows)}</table>"


class Report(Tabular):
    """The means of a run's outputs and sensitivities, with their standard errors."""

    _COLUMNS = ("output", "input", "value", "std_error")

    @property
    def scenarios(self) -> int:
        """The number of scenarios."""
        return int(self._document["scenarios"])

    @property
    def engine(self) -> str:
        """The engine that did the arithmetic."""
        return str(self._document["engine"])

    def value(self, output: str) -> Estimate:
        """An output's mean."""
        return _estimate(self._output(output))

    def sensitivity(self, output: str, input: str) -> Estimate:
        """The derivative of an output's mean in an input, such as `spot` or `forward[3]`."""
        return _estimate(_find("sensitivity to", input, self._output(output)["gradient"]))

    def gradient(self, output: str, input: str | None = None) -> Floats:
        """An output's sensitivities in order: all, or those to the entries of one array."""
        gradient = self._output(output)["gradient"]
        if input is not None:
            entries = {k: v for k, v in gradient.items() if k.startswith(f"{input}[")}
            gradient = entries or {input: _find("sensitivity to", input, gradient)}
        return np.array([entry["value"] for entry in gradient.values()], dtype=float)

    def _output(self, name: str) -> Any:
        return _find("output", name, self._document["outputs"])

    def _only_output(self) -> str:
        names: list[str] = list(self._document["outputs"])
        if len(names) > 1:
            raise ValueError(f"the run has {len(names)} outputs; name one, such as `{names[0]}`")
        return names[0]

    def _rows(self) -> Iterator[Sequence[object]]:
        for name, output in self._document["outputs"].items():
            for input, entry in [("", output), *output["gradient"].items()]:
                yield name, input, *_estimate(entry)


def _estimate(entry: Mapping[str, Any]) -> Estimate:
    return Estimate(entry["value"], entry["std_error"])


def _find(kind: str, name: str, entries: Mapping[str, Any]) -> Any:
    if name not in entries:
        raise UnknownNameError(no_such(kind, name, entries))
    return entries[name]


def _row(tag: str, cells: Iterable[object]) -> str:
    texts = (f"{cell:.6g}" if isinstance(cell, float) else str(cell) for cell in cells)
    return f"<tr>{''.join(f'<{tag}>{html.escape(text)}</{tag}>' for text in texts)}</tr>"
