"""Spreading a run's shards over an executor, which does all the scheduling.

A task names its job by a digest and says where the job's bytes are, so that they reach a worker
once. Dask moves them as the result of a task, which it can run again if workers die. Other
executors have no way to address a worker, so theirs read a temporary file; only a worker that
cannot see it is sent the bytes with its shard.
"""

from __future__ import annotations

import hashlib
import operator
import pickle
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent import futures
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

from . import _progress, _respool
from ._progress import Progress
from ._respool import Partial, Tape

# Enough to even out the workers, and to keep short what is lost with one.
FEWEST_SHARDS = 64
SHARDS_PER_THREAD = 4


@runtime_checkable
class DaskClient(Protocol):
    def get_executor(self, **options: Any) -> futures.Executor: ...
    def nthreads(self) -> Mapping[str, int]: ...
    def submit(self, function: Any, /, *args: Any, **options: Any) -> Any: ...


Executor: TypeAlias = futures.Executor | DaskClient


def spread(
    tape: Tape, settings: dict[str, Any], executor: Executor, shards: int | None, progress: Progress
) -> list[Partial]:
    """Every shard of a run."""
    if not hasattr(executor, "submit"):
        raise TypeError(f"executor: expected a Dask Client or an Executor, found {type(executor)}")
    count = _default_count(executor) if shards is None else operator.index(shards)
    if count < 1:
        raise ValueError(f"shards: there must be at least one, not {count}")
    # The executor has its own idea of how many cores a task may take.
    payload = pickle.dumps((tape, {"threads": 1} | settings))
    digest, show = _digest(payload), _progress.callback(progress)
    done: dict[int, Partial] = {}

    with _placed(payload, executor) as (pool, place):
        for source in place, payload:
            tasks = {
                shard: (digest, source, shard, count)
                for shard in range(1, count + 1)
                if shard not in done
            }
            with _submitted(pool, tasks.values()) as results:
                # In order, so that of several errors the earliest shard's is raised.
                for shard, result in zip(tasks, results, strict=True):
                    # On Windows, Ctrl-C cannot end a wait.
                    while not result.done():
                        futures.wait([result], timeout=0.2)
                    if partial := result.result():
                        done[shard] = partial
                    if show:
                        show(len(done), count)
    return list(done.values())


def _default_count(executor: Executor) -> int:
    threads = sum(executor.nthreads().values()) if isinstance(executor, DaskClient) else 0
    return max(FEWEST_SHARDS, SHARDS_PER_THREAD * threads)


@contextmanager
def _placed(payload: bytes, executor: Executor) -> Iterator[tuple[futures.Executor, Any]]:
    """Puts the bytes where the workers can fetch them."""
    if isinstance(executor, DaskClient):
        yield executor.get_executor(pure=False), executor.submit(bytes, payload, pure=False)
        return
    with tempfile.TemporaryDirectory(prefix="respool-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "job")
        path.write_bytes(payload)
        yield executor, path


@contextmanager
def _submitted(
    pool: futures.Executor, tasks: Iterable[tuple[Any, ...]]
) -> Iterator[list[futures.Future[Partial | None]]]:
    """On an error or Ctrl-C, takes back the shards that have not started."""
    results: list[futures.Future[Partial | None]] = []
    try:
        results.extend(pool.submit(run_shard, *task) for task in tasks)
        yield results
    finally:
        for result in reversed(results):
            result.cancel()


class _Latest(threading.local):
    """A worker thread's last job, compiled."""

    digest = ""
    simulation: _respool.Simulation


_latest = _Latest()


def run_shard(digest: str, source: bytes | Path, shard: int, shards: int) -> Partial | None:
    """A worker's task. It gives `None` if it cannot see the job's file.

    That is so on another machine, and once the caller has stopped waiting.
    """
    try:
        if _latest.digest != digest:
            payload = source.read_bytes() if isinstance(source, Path) else source
            # Unpickling runs code, so a stranger's file of the same name must not pass.
            if _digest(payload) != digest:
                return None
            _latest.simulation = _respool.Simulation(*pickle.loads(payload))
            _latest.digest = digest
        is_wanted = (lambda *_: source.stat()) if isinstance(source, Path) else None
        return _latest.simulation.run_shard(shard, shards, [], is_wanted)
    except OSError:
        return None


def _digest(payload: bytes) -> str:
    return hashlib.sha256(payload).hexdigest()
