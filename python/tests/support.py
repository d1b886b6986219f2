import json
import sys
from pathlib import Path

import numpy as np

import respool

ROOT = Path(__file__).parents[2]


def reference(name):
    return json.loads((ROOT / "tests" / "data" / f"{name}.json").read_text())


def here(offset=0):
    """The caller's file and line, as an error gives them."""
    frame = sys._getframe(1)
    return f"{frame.f_code.co_filename}:{frame.f_lineno + offset}"


def slopes(function, x, step=1e-6):
    """Central differences, with the inputs along the last axis."""
    x = np.asarray(x, dtype=float)
    steps = step * np.eye(len(x))
    return np.stack([(function(x + h) - function(x - h)) / (2 * step) for h in steps], axis=-1)


def call(rec):
    spot, vol = rec.input("spot", 100.0), rec.input("vol", 0.2)
    end = spot * np.exp(vol * rec.randn() - 0.5 * vol**2)
    rec.output("price", np.maximum(end - 100.0, 0.0))


CALL = respool.record(call)
