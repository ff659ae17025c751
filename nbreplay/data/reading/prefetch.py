"""Reading the next batch while the last one is worked on."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from nbreplay.data.batch import Batch


def read_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Decoding and the kernels let go of the GIL. An error still comes in its batch's turn."""
    if pl.thread_pool_size() == 1:  # On one core, two threads only empty each other's caches.
        yield from batches
        return
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch
