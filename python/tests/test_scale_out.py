import multiprocessing
import os
import pickle
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from support import CALL

import respool

SETTINGS = {"scenarios": 100_001, "seed": 7, "inputs": {"spot": 101.0}}


@pytest.fixture(scope="module")
def local():
    return respool.simulate(CALL, **SETTINGS)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


class Counter(WorkerPlugin):
    """The shards that a worker has run, and the other data that it has been given."""

    name = "counter"

    def setup(self, worker):
        worker.shards = worker.jobs = 0
        self.worker = worker

    def transition(self, key, start, finish, **_):
        if finish == "memory":
            self.worker.shards += key.startswith("run_shard")
            self.worker.jobs += not key.startswith("run_shard")


def test_dask_has_the_local_bits_and_sends_each_worker_the_tape_once(client, local):
    client.register_plugin(Counter())
    assert respool.simulate(CALL, executor=client, **SETTINGS).to_dict() == local.to_dict()
    counts = client.run(lambda dask_worker: (dask_worker.shards, dask_worker.jobs)).values()
    assert [(shards > 0, jobs) for shards, jobs in counts] == [(True, 1)] * 2
    client.unregister_worker_plugin(Counter.name)


def test_a_workers_error_comes_back_whole(client):
    tape = respool.record(lambda rec: rec.output("y", np.sqrt(rec.randn())))
    with pytest.raises(respool.NonFiniteError, match=r"test_scale_out\.py") as caught:
        respool.simulate(tape, draws=[1, 1, -1, 1, -1], executor=client, shards=5)
    assert caught.value.first == 2


@pytest.mark.parametrize("victims", [1, 2])
def test_dask_has_the_local_bits_when_workers_are_killed_midway(client, local, victims):
    client.wait_for_workers(2)
    doomed = list(client.run(os.getpid).values())[:victims]
    left = []

    def kill(done, total):
        if done == 1:
            left.append(sum(map(len, client.processing().values())))
            for pid in doomed:
                os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))

    report = respool.simulate(CALL, executor=client, shards=200, progress=kill, **SETTINGS)
    assert left[0] > 0
    assert report.to_dict() == local.to_dict()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_processes_have_the_local_bits(local, method):
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        assert respool.simulate(CALL, executor=pool, shards=7, **SETTINGS) == local
        # After a fork this needs threads that only the parent has.
        whole = pool.submit(respool.simulate, CALL, engine="parallel", **SETTINGS)
        assert whole.result(timeout=60) == local


class Wire(ThreadPoolExecutor):
    """Measures each task, as if to send it. A remote worker cannot see this machine's files."""

    def __init__(self, remote):
        super().__init__(2)
        self.remote, self.sizes = remote, []

    def submit(self, function, *args):
        self.sizes.append(len(pickle.dumps(args)))
        args = [x / "elsewhere" if self.remote and isinstance(x, Path) else x for x in args]
        return super().submit(function, *args)


@pytest.mark.parametrize("remote", [False, True])
def test_the_tape_goes_with_a_shard_only_to_another_machine(local, remote):
    with Wire(remote) as wire:
        assert respool.simulate(CALL, executor=wire, shards=5, **SETTINGS) == local
    assert (max(wire.sizes) > len(pickle.dumps(CALL))) == remote


def test_given_draws_are_spread_and_shards_may_outnumber_them():
    draws = np.linspace(-1, 1, 9)
    with ThreadPoolExecutor(2) as pool:
        report = respool.simulate(CALL, draws=draws, executor=pool)
        assert report == respool.simulate(CALL, draws=draws)
        with pytest.raises(ValueError, match="at least one"):
            respool.simulate(CALL, executor=pool, shards=0)
