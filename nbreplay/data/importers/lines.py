"""Text files of events, line by line, plain or compressed."""

import io
import zlib
from collections.abc import Iterator
from functools import lru_cache

import pyarrow as pa

from nbreplay.data.reading.propensities import SMALLEST_PROPENSITY
from nbreplay.errors import InputError, first_line
from nbreplay.storage.paths import PathLike

MAX_LINE = 1 << 24


class ParseError(Exception):
    """What is wrong with a line.

    Attributes:
        cause: the same for all lines with that fault. It reads well after "3 events where".
        text: the faulty part.
        skippable: the fault has nothing to do with the action, the cost or the probability, so
            that leaving the event out cannot bias an estimate.
    """

    def __init__(
        self,
        cause: str,
        text: object = "",
        *,
        remedy: str = "Fix that line",
        skippable: bool = False,
    ) -> None:
        super().__init__(cause)
        self.cause, self.text, self.remedy, self.skippable = cause, text, remedy, skippable
        self.line = 0

    def at(self, line: int) -> "ParseError":
        self.line = line
        return self


class FatalParseError(ParseError):
    """A fault that stops the import even with `--on-invalid skip`."""


def numbered_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    """From line 1, without their ends. A line of only spaces is empty.

    Bytes that are not UTF-8 are kept as `surrogateescape` does.
    """
    number = 0
    try:
        stream = pa.input_stream(path, buffer_size=1 << 20)
        with io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape") as text:
            while line := text.readline(MAX_LINE):
                number += 1
                if len(line) == MAX_LINE:
                    raise InputError(
                        f"{path}, line {number}: it has over {MAX_LINE:,} characters, which is the "
                        "limit. Check that the file has line ends."
                    )
                if "\0" in line:
                    raise InputError(
                        f"{path}, line {number}: this is not UTF-8 text. Save it as that, and give "
                        "a compressed file its ending, such as .gz."
                    )
                yield number, "" if line.isspace() else line.rstrip("\n")
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file. Check the name.") from error
    except (OSError, pa.ArrowException) as error:
        raise InputError(
            f"{path}: cannot be read after line {number} ({first_line(error)}). Copy it again."
        ) from error


def number(text: object, what: str, skippable: bool = False) -> float:
    try:
        value = float(text)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        value = float("nan")
    if not abs(value) < 1e30 or isinstance(text, bool) or (isinstance(text, str) and "_" in text):
        raise ParseError(f"{what} is not a finite number", text, skippable=skippable)
    return value


def probability(text: object) -> float:
    """A sum in single precision can pass 1 by a rounding error, which is taken off."""
    if not SMALLEST_PROPENSITY <= (value := number(text, "the probability")) <= 1 + 1e-6:
        raise ParseError("the probability is outside (0, 1]", text)
    return min(value, 1.0)


@lru_cache(1 << 16)
def bucket(space: str, name: str, width: int) -> int:
    """Where a sparse feature goes. The same name goes to the same place in every release."""
    return zlib.crc32(f"{space}^{name}".encode(errors="surrogateescape")) * width >> 32
