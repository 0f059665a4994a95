"""Run a study's jobs on Dask, and store each result as it arrives."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import dask
from distributed import Client, LocalCluster, as_completed
from tqdm import tqdm

from sim.support.cli import say
from sim.support.errors import InputError, require_known_format
from sim.support.files import replacing

FORMAT_VERSION = 1
_CONNECT_TIMEOUT_S = 5
_LOCAL_CONFIG = {
    # By Dask's default, glibc returns every freed array at once, and page faults double a run.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**28,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
    # Dask's usual watch on itself wakes each process 60 times a second, on cores that runs need.
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.monitor-interval": "1s",
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.cycle": "10s",
    "distributed.admin.system-monitor.interval": "10s",
}

Json = dict[str, Any]
Key = TypeVar("Key", bound=Hashable)


@contextmanager
def dask_client(scheduler: str | None, workers: int | None) -> Iterator[Client]:
    """Connect to `scheduler`, or start local worker processes: by default one per core."""
    if scheduler is None:
        with (
            dask.config.set(_LOCAL_CONFIG),
            LocalCluster(
                n_workers=workers or os.cpu_count(),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
            ) as cluster,
            Client(cluster) as client,
        ):
            yield client
        return
    try:
        client = Client(scheduler, timeout=_CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {scheduler} ({error}). Start one with "
            "`dask scheduler`, or drop --scheduler to use this machine."
        ) from None
    with client:
        if not client.nthreads():
            say(f"The scheduler has no worker yet. Start some with `dask worker {scheduler}`.")
        yield client


class Runner:
    """Jobs and results are JSON and travel through Dask, so workers need no shared disk.

    A result is stored under a hash of its function, its job and swingup's version. A killed study
    therefore resumes, and a changed setting never meets a stale result.
    """

    def __init__(self, client: Client, folder: Path) -> None:
        self._client, self._folder = client, folder
        self.failures: list[str] = []

    @property
    def workers(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    @property
    def local(self) -> bool:
        """Whether this process started the workers, so that they share its memory."""
        return self._client.cluster is not None

    def run(self, function: Callable[[Json], Json], jobs: Mapping[Key, Json]) -> dict[Key, Json]:
        """The results of the jobs that succeeded. A job's `name` labels it in `failures`."""
        paths = {key: self._path(function, job) for key, job in jobs.items()}
        missing = {path: jobs[key] for key, path in paths.items() if not path.exists()}
        say(f"{function.__name__}: {len(missing)} to run, {len(jobs) - len(missing)} stored.")
        futures = {
            self._client.submit(function, job, pure=False, priority=-order): path
            for order, (path, job) in enumerate(missing.items())
        }
        for future in tqdm(as_completed(futures), total=len(futures), unit=" runs", disable=None):
            path = futures[future]
            try:
                stored = {"format_version": FORMAT_VERSION, "result": future.result()}
            except Exception as error:  # whatever one run raises, the others go on
                self.failures.append(f"{missing[path]['name']}: {type(error).__name__}: {error}")
                say(f"failed: {self.failures[-1]}")
            else:
                with replacing(path, keep_previous=False) as scratch:
                    named = stored | {"name": missing[path]["name"]}
                    scratch.write_text(json.dumps(named), encoding="utf-8")
            future.release()
        return {key: _load(path) for key, path in paths.items() if path.exists()}

    def _path(self, function: Callable[[Json], Json], job: Json) -> Path:
        identity = json.dumps([version("swingup"), job | {"name": None}], sort_keys=True)
        digest = hashlib.sha256(identity.encode()).hexdigest()[:20]
        return self._folder / f"{function.__name__}-{digest}.json"


def _load(path: Path) -> Json:
    try:
        stored = json.loads(path.read_bytes())
        require_known_format(path, stored["format_version"], FORMAT_VERSION)
        return stored["result"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"the stored run {path} is damaged. Delete it to run it again.") from None
