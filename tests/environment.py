"""What both conftest.py and the tests need. It loads no numerical library, since conftest.py
sets their numbers of threads first."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
DASK_COMMANDS = (
    "dask scheduler --host 127.0.0.1 --port {port} --dashboard-address 127.0.0.1:0\n"
    "dask worker 127.0.0.1:{port} --host 127.0.0.1 --nworkers 2 --nthreads 1 "
    "--dashboard-address 127.0.0.1:0"
)
