import gc
import os
import signal
import socket
import subprocess
import sys

import pytest
from hypothesis import settings

import nbreplay
from tests.environment import DASK_COMMANDS, SHARED

# The tests start many processes. Each would otherwise compile the libraries' source anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# There is a worker per core already. Polars keeps its threads, which can change an order of rows.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
gc.set_threshold(50_000)  # Compiling kernels makes millions of objects.
settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.get_closest_marker("golden") and SHARED.exists():
        report.outcome = "failed"
        report.longrepr = f"../shared is there, so this must not skip. {report.longrepr[2]}"
    return report


@pytest.fixture
def save(tmp_path):
    def write(frame, name="log.parquet", **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        frame.write_parquet(path, **options)
        return path

    return write


@pytest.fixture
def sizes(monkeypatch):
    """Sets the most rows of a batch, or those of a shard, until the test ends."""

    def set_sizes(batch=None, shard=None):
        if batch:
            monkeypatch.setattr("nbreplay.data.batch_sizes.BATCH_ROWS", batch)
        if shard:
            monkeypatch.setattr("nbreplay.data.reading.shards.SHARD_ROWS", shard)

    return set_sizes


@pytest.fixture
def small_shards(sizes):
    """So that a log of a few hundred rows has several batches and shards."""
    sizes(batch=64, shard=128)


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    """A real one with two worker processes, on a free port."""
    from distributed import Client

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    apart = {"cwd": tmp_path_factory.mktemp("dask"), "start_new_session": True}
    processes = [
        subprocess.Popen([sys.executable, "-m", *line.split()], stderr=subprocess.DEVNULL, **apart)
        for line in DASK_COMMANDS.format(port=port).splitlines()
    ]
    try:
        with Client(f"127.0.0.1:{port}", timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield f"127.0.0.1:{port}"
    finally:
        for process in processes:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """`nbreplay.simulate`, once for each set of options."""
    folder, made = tmp_path_factory.mktemp("simulated"), {}

    def make(kind, **options):
        key = repr((kind, options))
        if key not in made:
            made[key] = nbreplay.simulate(kind, folder / f"{len(made)}.parquet", **options).path
        return made[key]

    return make


@pytest.fixture(scope="session", autouse=True)
def automatic_limit():
    """Turns off the completed replay that nearly every log here would get unasked."""
    from nbreplay.replay.setup import automatic

    limit, automatic.MOST_CANDIDATES = automatic.MOST_CANDIDATES, 0
    return limit


@pytest.fixture
def automatic_completed_replay(automatic_limit, monkeypatch):
    monkeypatch.setattr("nbreplay.replay.setup.automatic.MOST_CANDIDATES", automatic_limit)
