"""What users of the package have stored.

The first release wrote `v1.pickle`, by `python - v1.pickle < test_pinned.py`, which keeps paths out
of the tape. Neither it nor the models below may ever change: a failure here is a broken promise.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.special

import respool
from respool import ode

START, PARAMETERS, SPAN = [0.3, 0.7], [0.9, 1.7], (0, 1)


def rhs(u, p, t):
    """With each formula of the package's own, since a checkpoint's checksum covers those."""
    (x, y), (a, b) = u, p
    terms = [
        [x**0.5, x**3, x**-2, x**y, x**17, x % b, x // b, round(x / 9), np.sign(x), +x],
        [np.square(x), np.log(x), np.degrees(x), np.radians(x), np.fmin(x, b), np.fmax(x, b)],
        [np.isnan(x), np.isfinite(x), np.heaviside(x, a), np.logaddexp(x, y), u @ p, u.mean()],
        [scipy.special.expit(x), np.interp(x, [0, 1], p), np.select([x < b], [a], y)],
        [np.linspace(x, y, 3)[1], np.linalg.cholesky(respool.array([[1, x], [x, 1]]))[1, 1]],
    ]
    return [1e-3 * sum(term for row in terms for term in row), -a * y * t]


def solver():
    return ode.Solver(ode.Leaf("tsit5", rhs, rtol=1e-6, atol=1e-9), START, SPAN, PARAMETERS)


def put(rec):
    end = rec.input("spot", 1.0) * np.exp(rec.input("vol", 0.2) * rec.randn())
    rec.output("price", np.maximum(1.1 - end, 0.0))


def simulation(tape):
    return respool.Simulation(tape, scenarios=5000, seed=42)


@pytest.fixture(scope="module")
def stored():
    return pickle.loads(Path(__file__).with_name("v1.pickle").read_bytes())


def test_a_tape_and_its_shards_give_the_report_of_their_model(stored):
    expected = simulation(respool.record(put)).run().to_frame()["value"]
    for report in (simulation(stored["tape"]).run(), respool.merge(stored["shards"])):
        assert list(report.to_frame()["value"]) == pytest.approx(list(expected), rel=1e-12)


def test_a_checkpoint_resumes_and_a_run_tape_replays(stored):
    own = solver()
    for solution in (own.resume(stored["checkpoint"]), own.replay(stored["run_tape"])):
        assert solution.u_end == pytest.approx(own.solve().u_end, rel=1e-9)
        assert solution.u_end[1] == pytest.approx(START[1] * np.exp(-PARAMETERS[0] / 2), rel=1e-5)


if __name__ == "__main__":
    tape = respool.record(put)
    everything = {
        "tape": tape,
        "shards": [simulation(tape).run_shard(shard, 2) for shard in (1, 2)],
        "checkpoint": solver().checkpoint(0.2),
        "run_tape": solver().solve().run_tape,
    }
    Path(sys.argv[1]).write_bytes(pickle.dumps(everything))
