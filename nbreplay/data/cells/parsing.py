"""Times, arrays and objects that are written as text, in the spellings of the usual tools."""

import ast
import json
from typing import Any

import polars as pl

from nbreplay.storage.sql import open_database, sql_errors

ARRAY = r"(?s)^(\[.*\]|\(.*,.*\)|array\(\[.*\))$"
OBJECT = r"""(?s)^\{\s*(["'].*:.*)?\}$"""
STARTS_NESTED = r"""^(\[[^\]]*$|\[.*\]$|\{\s*["'])"""
"""A cell that was meant as an array or an object, even if it was cut short."""
_ENTRY = r"""'[^']*'|"[^"]*"|[-+]?(?:[0-9.]+(?:e[-+]?[0-9]+)?|nan|inf)|True|False|None"""
_WITHOUT_COMMAS = rf"^[\[\]\s]*(?:(?:{_ENTRY})[\[\]\s]+)+$"


def as_times(text: pl.Series, form: str | None) -> pl.Series:
    """Without a stated form, only dates that start with the year: 01/02 is ambiguous."""
    parse = "try_strptime(x, $form)" if form else "if(regexp_matches(x, $form), x, NULL)"
    return _select(f"TRY_CAST({parse} AS TIMESTAMPTZ)", text, form=form or r"^\d{4}\D")


def split_arrays(text: pl.Series) -> pl.Series:
    """Each array's entries as text, or null where a cell is no array."""
    text = text.str.replace_all(r"np\.\w+\(([^()]*)\)|array\((\[[^()]*\])[^()]*\)", "$1$2")
    text = text.str.replace(r"(?s)^\((.*?),?\)$", "[$1]")
    by_numpy = ~text.str.contains(",", literal=True) | text.str.contains(r"""['"]\s+['"]""")
    if by_numpy.any():
        with_commas = text.str.replace_all(rf"({_ENTRY})(\s*\])*", "$0,").str.strip_suffix(",")
        text = with_commas.zip_with(text.str.contains(_WITHOUT_COMMAS).fill_null(False), text)
    return _select("TRY_CAST(x AS VARCHAR[])", text)


def parse_object(cell: str | None) -> dict[str, Any] | None:
    """JSON, or a dict as Python prints it. None where the cell is neither."""
    try:
        found = json.loads(cell or "")
    except (ValueError, RecursionError):
        try:
            found = _NotANumber().visit(ast.parse(cell or "", mode="eval"))
            found = ast.literal_eval(found)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return None
    return found if isinstance(found, dict) else None


class _NotANumber(ast.NodeTransformer):
    """The rewriting of `nan` and of `np.float64(1.5)`, which Python prints and cannot read."""

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(None) if node.id == "nan" else node

    def visit_Call(self, node: ast.Call) -> Any:
        is_numpy = ast.unparse(node.func).startswith(("np.", "array"))
        return self.visit(node.args[0]) if is_numpy and node.args else node


def as_text(values: list[Any]) -> pl.Series:
    """Values of any types as the cells that a CSV file would hold."""
    cells = [
        each if each is None or isinstance(each, str) else json.dumps(each, default=_plain)
        for each in values
    ]
    return pl.Series(cells, dtype=pl.String)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _select(expression: str, text: pl.Series, **parameters: str) -> pl.Series:
    """DuckDB reads times and lists in the spellings of most languages, cell by cell."""
    refusal = "--time-format cannot be used ({}). Write it as in '%d/%m/%Y %H:%M'."
    with open_database() as database, sql_errors(refusal):
        database.execute("SET TimeZone = 'UTC'")
        database.register("cells", text.alias("x").to_frame().to_arrow())
        result = database.sql(f"SELECT {expression} AS x FROM cells", params=parameters)
        return pl.DataFrame(result).to_series()
