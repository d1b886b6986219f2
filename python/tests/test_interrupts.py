"""Work that would never end, and the ways to stop it."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import CALL

import respool
from respool import ode

ENDLESS = respool.Simulation(CALL, scenarios=2**60)


def spinning():
    """One macro step of a billion fixed ones."""
    return ode.Solver(ode.Leaf("rk4", lambda u, p, t: -u, dt=1e-6), [1.0], (0, 1000))


def on_an_executor():
    with ThreadPoolExecutor(2) as pool:
        ENDLESS.run(executor=pool)


def assert_comes_to_rest():
    """Work that went on unseen would take processor time."""
    for _ in range(100):
        start = time.process_time()
        time.sleep(0.1)
        if time.process_time() - start < 0.005:
            return
    pytest.fail("the work goes on")


@pytest.fixture
def ctrl_c():
    """A process that a shell starts in the background would ignore it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize(
    "work",
    [
        ENDLESS.run,
        on_an_executor,
        lambda: spinning().solve(),
        lambda: spinning().ensemble(np.ones((40, 1))),
    ],
    ids=["run", "shards", "solve", "ensemble"],
)
def test_ctrl_c_stops_it(work):
    # The timer is Python code, so it fires only if the work has released the GIL.
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        work()
    assert_comes_to_rest()


def test_an_exception_from_progress_stops_a_run_and_leaves_it_usable():
    def progress(done, total):
        assert (total, threading.current_thread()) == (2**60, threading.main_thread())
        raise InterruptedError

    with pytest.raises(InterruptedError):
        ENDLESS.run({"spot": 0.0}, progress=progress)
    assert_comes_to_rest()
    assert ENDLESS.replay(20).values("price").any()


def test_progress_rises_to_the_total(capsys):
    seen = []
    respool.simulate(CALL, scenarios=5000, progress=lambda *state: seen.append(state))
    assert seen == sorted(seen)
    assert seen[-1] == (5000, 5000)
    respool.simulate(CALL, scenarios=5000, progress=True)
    assert "100%" in capsys.readouterr().err
