"""A pandas frame as an Arrow table, with what its index and its declared types say."""

from typing import Any

import pyarrow as pa

from nbreplay.data.cells.parsing import as_text
from nbreplay.errors import InputError, listing


def is_pandas(table: Any) -> bool:
    return any(kind.__module__.split(".")[0] == "pandas" for kind in type(table).__mro__)


def from_pandas(frame: Any) -> tuple[pa.Table, frozenset[str]]:
    """The table, and those of its columns whose values have several types and became text.

    Each named level of the index is a column, unless a column has that name already.
    """
    frame = frame.to_frame() if frame.ndim == 1 else frame
    columns = [(_name(label), values) for label, values in frame.items()]
    names = [name for name, _ in columns]
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"the table has two columns named {listing(twice)}. Rename one of them.")
    for level, name in enumerate(frame.index.names):
        if name is not None and str(name) not in names:
            columns.append((str(name), frame.index.get_level_values(level).to_series()))
    arrays, mixed = {}, set()
    for name, values in columns:
        try:
            arrays[name] = pa.array(_plain(values), from_pandas=True)
        except (pa.ArrowException, TypeError, ValueError, OverflowError):
            cells = values.astype(object).where(values.notna(), None).tolist()
            arrays[name] = as_text(cells).to_arrow()
            mixed.add(name)
    return pa.table(arrays), frozenset(mixed)


def _name(label: Any) -> str:
    """Columns under several header rows are named like the fields of a struct."""
    return (
        ".".join(str(part) for part in label if part != "")
        if isinstance(label, tuple)
        else str(label)
    )


def _plain(values: Any) -> Any:
    """Ranges and periods, such as those of `pandas.cut`, are categories."""
    dtype = values.dtype
    if dtype.name.startswith("Sparse"):
        return values.sparse.to_dense()
    of_values = dtype.categories.dtype if dtype.name == "category" else dtype
    if of_values.name.startswith(("interval", "period")):
        return values.astype("category").cat.rename_categories(str)
    return values
