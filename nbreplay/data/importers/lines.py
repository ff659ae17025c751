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
BLOCK_BYTES = 1 << 22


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


class TextFile:
    """A file's text as UTF-8, a block at a time. Its lines and its bytes can be read by turns.

    Attributes:
        data: whole lines, each with a line feed at its end. Bytes that are not UTF-8 are kept.
        at: where the next line starts in `data`.
        position: where it starts in all of the text.
        is_utf8: whether all of `data` is that.
    """

    def __init__(self, path: PathLike) -> None:
        self.path, self._blocks = path, self._read()
        self.data, self.at, self.position, self.is_utf8 = b"", 0, 0, True
        self._line = 0

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each with its number from 1, and without its end. A line of only spaces is empty.

        Bytes that are not UTF-8 are kept as `surrogateescape` does.
        """
        while self.at < len(self.data) or self.read_more():
            end = self.data.index(b"\n", self.at) + 1
            line = self.data[self.at : end].decode(errors="surrogateescape")
            self.advance(end, lines=1)
            if len(line) >= MAX_LINE:
                raise InputError(
                    f"{self.path}, line {self._line}: it has over {MAX_LINE:,} characters, which "
                    "is the limit. Check that the file has line ends."
                )
            if "\0" in line:
                raise InputError(
                    f"{self.path}, line {self._line}: this is not UTF-8 text. Save it as that, and "
                    "give a compressed file its ending, such as .gz."
                )
            yield self._line, "" if line.isspace() else line[:-1]

    def advance(self, end: int, lines: int) -> None:
        """Go past so many lines, which end at this place in `data`."""
        self.position += end - self.at
        self.at, self._line = end, self._line + lines

    def read_more(self) -> bool:
        """Put another block after what is left of `data`. False at the end of the file."""
        if not (text := next(self._blocks, "")):
            return False
        rest = self.data[self.at :]
        try:
            block, self.is_utf8 = text.encode(), self.is_utf8 or not rest
        except UnicodeEncodeError:
            block, self.is_utf8 = text.encode(errors="surrogateescape"), False
        self.data, self.at = b"".join([rest, block, b"" if text[-1] == "\n" else b"\n"]), 0
        return True

    def _read(self) -> Iterator[str]:
        """The first blocks are small, since many readers want only the first lines."""
        size = 1 << 14
        try:
            stream = pa.input_stream(self.path, buffer_size=1 << 20)
            with io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape") as text:
                while block := text.read(size := min(4 * size, BLOCK_BYTES)):
                    yield block if block[-1] == "\n" else block + text.readline(MAX_LINE)
        except FileNotFoundError as error:
            raise InputError(f"{self.path}: no such file. Check the name.") from error
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"{self.path}: cannot be read after line {self._line} ({first_line(error)}). Copy "
                "it again."
            ) from error


def numbered_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    return TextFile(path).lines()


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
