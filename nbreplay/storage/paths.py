"""Paths and URLs as users give them."""

import os
import re
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]
PACKAGE_ROOT = Path(__file__).parents[1]


def is_url(path: object) -> bool:
    return isinstance(path, str) and re.match(r"[a-z][a-z0-9]+://", path) is not None


def without_secrets(text: str) -> str:
    """A web address may hold a password, or a signature after its question mark."""
    return re.sub(r"(https?://)(?:[^/@\s]*@)?([^?\s]*)(\?[^\s)]*)?", r"\1\2", text)


def paths_of(log: Any) -> list[str]:
    given = log if isinstance(log, list | tuple) else [log]
    return [
        without_secrets(os.fspath(each)) for each in given if isinstance(each, str | os.PathLike)
    ]
