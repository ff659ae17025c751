"""`import obd`: the Open Bandit Dataset (Saito et al. 2020, arXiv:2008.07146)."""

from collections.abc import Sequence
from pathlib import Path

from nbreplay.data.importers.events import as_paths
from nbreplay.data.importers.table import import_table
from nbreplay.data.schema.footer import Written
from nbreplay.data.side_tables.items import read_items
from nbreplay.errors import InputError
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.guard import refuse_overwrite
from nbreplay.storage.paths import PathLike

_ROLES = {
    "action": "item_id",
    "reward": "click",
    "propensity": "propensity_score",
    "position": "position",
    "timestamp": "timestamp",
}
_FEATURES = ("user_feature_*", "user-item_affinity_*")


@plain_arguments
def import_obd(
    sources: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    items: PathLike | None = None,
    on_invalid: str = "stop",
) -> Written:
    """Write one campaign of the Open Bandit Dataset as a log.

    Its item table is the item_context.csv beside it, or `items`.

    Examples:
        >>> import polars as pl
        >>> rows = {"timestamp": [1, 2], "item_id": [0, 1], "position": 1, "click": [0, 1]}
        >>> rows |= {"propensity_score": 0.5, "user_feature_0": "a", "user-item_affinity_0": 0.0}
        >>> pl.DataFrame(rows).write_csv("all.csv")
        >>> items = pl.DataFrame({"item_id": [0, 1], "item_feature_0": [0.3, 0.8]})
        >>> items.write_csv("item_context.csv")
        >>> nbreplay.import_obd("all.csv", "log.parquet").rows
        2
    """
    paths = as_paths(sources)
    if missing := [path for path in paths if not Path(path).is_file()]:
        raise InputError(f"{missing[0]}: no such file. Give a campaign's CSV, such as men/men.csv.")
    files = [items] if items else [Path(path).with_name("item_context.csv") for path in paths]
    if missing := [path for path in files if not Path(path).is_file()]:
        raise InputError(
            f"{missing[0]}: no such file. Keep the campaign's item_context.csv beside its log, "
            "or name it with --items."
        )
    refuse_overwrite(output, files)
    table, *others = (read_items(file, "item_id") for file in files)
    if not all(table.equals(other) for other in others):
        raise InputError(
            "these logs have different item_context.csv files, so their item ids or features "
            "may not mean the same. Import them one by one, or give one table with --items."
        )
    return import_table(
        paths, output, map=_ROLES, features=_FEATURES, items=table, on_invalid=on_invalid
    )
