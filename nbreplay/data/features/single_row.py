"""An encoder's work on one row of Python values. It gives the same numbers, without a data frame.

Serving needs that for its speed, and because polars can hang in a process that was forked.
"""

import math
import reprlib
from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.data.features.encoding import HASH_WIDTH, Categories, Encoder, Numbers
from nbreplay.data.ids import id_text
from nbreplay.data.schema.roles import find_column
from nbreplay.data.validation import LARGEST
from nbreplay.errors import InputError, listing, require
from nbreplay.kernels.hashing import hash_one_text


class RowEncoder:
    """A function from one context to its vector."""

    def __init__(self, encoder: Encoder) -> None:
        self._names = [part.name for part in encoder.parts]
        ends = np.cumsum([0, *(part.width for part in encoder.parts)]).tolist()
        starts = dict(zip(self._names, ends, strict=False))
        self._blank = np.zeros(encoder.width)
        self._blank[ends[-1] :] = 1
        numeric = [part for part in encoder.parts if isinstance(part, Numbers)]
        self._singles = [part.name for part in numeric if not part.is_list]
        self._lists = [part for part in numeric if part.is_list]
        self._plan_numbers(sorted(numeric, key=lambda part: part.is_list), starts)
        self._categories = [
            (part, starts[part.name], _places(part))
            for part in encoder.parts
            if isinstance(part, Categories)
        ]

    def _plan_numbers(self, parts: Sequence[Numbers], starts: Mapping[str, int]) -> None:
        """All numbers are scaled together: the single ones, and then those of each list."""
        self._owners = [part.name for part in parts for _ in range(part.length)]
        self._center = np.array([value for part in parts for value in part.center])
        self._scale = np.array([value for part in parts for value in part.scale])
        self._fill = np.array([value for part in parts for value in part.fill])
        places, gaps = list[int](), list[tuple[int, int]]()
        for part in parts:
            start = starts[part.name]
            gaps += [(len(places) + at, start + part.length + k) for k, at in enumerate(part.gaps)]
            places += range(start, start + part.length)
        self._places = np.array(places, np.int64)
        self._gap_sources, self._gap_places = np.array(gaps, np.int64).reshape(-1, 2).T

    def __call__(self, context: Any) -> Floats:
        values = self._by_name(context)
        try:
            return self._encoded(values)
        except KeyError:
            return self._encoded({name: _under_any_case(name, values) for name in self._names})

    def categories(self, context: Any) -> list[tuple[str, str]]:
        """Each category of a context as text, after its column's name."""
        found, values = [], self._by_name(context)
        for part, _, _ in self._categories:
            value = values[part.name] if part.name in values else _under_any_case(part.name, values)
            bag = _bag(part, value) if part.is_list else (value,)
            found += [(part.name, _category(part.name, each)) for each in bag]
        return found

    def of_vectors(self, contexts: Any) -> Floats | None:
        """[n, d] for many contexts at once, if each is a whole vector of finite numbers."""
        if len(self._names) != 1 or not self._lists:
            return None
        try:
            raw = np.asarray(contexts)
        except ValueError:
            return None  # Their lengths differ.
        is_matrix = raw.dtype.kind in "biuf" and raw.shape[1:] == self._places.shape
        if not (is_matrix and (np.abs(raw := raw.astype(np.float64)) < LARGEST).all()):
            return None
        out = np.tile(self._blank, (len(raw), 1))
        out[:, : raw.shape[1]] = (raw - self._center) / self._scale
        return out

    def _by_name(self, context: Any) -> Mapping[str, Any]:
        if isinstance(context, Mapping):
            return context
        if len(self._names) != (context is not None):
            wanted = listing(self._names) or "nothing in it"
            raise InputError(f"give the context as a dict with {wanted}.")
        return dict.fromkeys(self._names, context)

    def _encoded(self, values: Mapping[str, Any]) -> Floats:
        out = self._blank.copy()
        if self._owners:
            raw = self._numbers(values)
            if not np.abs(raw).max() < LARGEST:
                raw = self._filled(raw, out)
            out[self._places] = (raw - self._center) / self._scale
        for part, start, places in self._categories:
            value = values[part.name]
            for each in _bag(part, value) if part.is_list else (value,):
                text = each if type(each) is str else _category(part.name, each)
                if places is None:
                    out[start + hash_one_text(text) % HASH_WIDTH] += 1
                elif (place := places.get(id_text(text))) is not None:
                    out[start + place] += 1
        return out

    def _numbers(self, values: Mapping[str, Any]) -> Floats:
        pieces = [_list_of_numbers(part, values[part.name]) for part in self._lists]
        if self._singles:
            pieces.insert(0, _as_floats([values[name] for name in self._singles], self._singles))
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def _filled(self, raw: Floats, out: Floats) -> Floats:
        if (huge := np.abs(raw) >= LARGEST).any():
            raise InputError(
                f"the context: {self._owners[int(huge.argmax())]!r} is infinite, or beyond "
                f"{LARGEST:g}. Give a finite number, or None."
            )
        missing = np.isnan(raw)
        out[self._gap_places] = missing[self._gap_sources]
        return np.where(missing, self._fill, raw)


def _places(part: Categories) -> dict[str | None, int] | None:
    return None if part.values is None else {id_text(v): at for at, v in enumerate(part.values)}


def _under_any_case(name: str, values: Mapping[str, Any]) -> Any:
    found = find_column(name, list(map(str, values)))
    require(
        found is not None,
        f"the context has no {name!r}, which the policy needs. Give it, as None if it is not "
        f"known. The context has {listing(values) or 'nothing'}.",
    )
    return values[str(found)]


def _unlike(name: str, value: Any, wanted: str) -> InputError:
    return InputError(
        f"the context: {name!r} is {reprlib.repr(value)}, and the policy learned on {wanted}. "
        "Give it as it was stored in the log."
    )


def is_sequence(value: Any) -> bool:
    """Whether it is a list, or an array or a series that can stand for one."""
    if isinstance(value, list | tuple | range):
        return True
    return not isinstance(value, str) and len(getattr(value, "shape", ())) > 0


def _as_floats(values: Any, names: Sequence[str]) -> Floats:
    """NaN stands for None. `names` has the column of each value, or one for them all."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "biuf" and array.ndim == 1:
            return array.astype(np.float64, copy=False)
    except ValueError:
        pass  # Some value is itself a list, which is named below.
    for at, value in enumerate(values):
        if not (value is None or isinstance(value, Real | Decimal | np.bool_)):
            raise _unlike(names[at % len(names)], value, "numbers")
    return np.array([math.nan if value is None else float(value) for value in values])


def _list_of_numbers(part: Numbers, value: Any) -> Floats:
    if value is None or (is_sequence(value) and not len(value)):
        return np.full(part.length, math.nan)
    if not is_sequence(value) or len(value) != part.length:
        raise _unlike(part.name, value, f"lists of {part.length} numbers")
    return _as_floats(value, (part.name,))


def _bag(part: Categories, value: Any) -> Any:
    if value is not None and not is_sequence(value):
        raise _unlike(part.name, value, "lists of categories")
    return (None,) if value is None else value


def _category(name: str, value: Any) -> str:
    """A missing one is the empty text."""
    if isinstance(value, str):
        return str(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float | np.floating | Mapping) or is_sequence(value):
        raise _unlike(name, value, "categories")
    return id_text(value) or str(value)
