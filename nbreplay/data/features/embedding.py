"""Text as vectors, from a sentence-embedding model."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from nbreplay.arrays import Singles
from nbreplay.errors import InputError, first_line, require
from nbreplay.kernels.hashing import scrambled
from nbreplay.storage.arguments import plain_arguments

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_MOST_VALUES = 1 << 29
_CHUNK = 8192


class Embedder:
    """A sentence-embedding model, which turns texts into vectors.

    Attributes:
        width: the length of its vectors.
    """

    def __init__(self, model: str, dims: int | None) -> None:
        try:
            from sentence_transformers import SentenceTransformer
            from transformers.utils import logging
        except ImportError as error:
            raise InputError("--embed needs more. Install nbreplay's extra `embed`.") from error
        logging.disable_progress_bar()
        try:
            # Weights in any other form are pickles, which can run code.
            self._model = SentenceTransformer(model, model_kwargs={"use_safetensors": True})
        except (OSError, ValueError) as error:
            raise InputError(
                f"the model {model!r} cannot be loaded ({first_line(error)}). Give --embed-model "
                "the name or the folder of a sentence-transformers model with safetensors weights."
            ) from error
        own = self._model.encode([""]).shape[1]
        require(dims is None or 1 <= dims <= own, f"--embed-dims must be from 1 to {own}.")
        self.width: int = dims or own
        # The projection depends on no data and on no library's generator, so every import agrees.
        bits = scrambled(np.arange(1, own * self.width + 1, dtype=np.uint64)) >> np.uint64(63)
        left, _, right = np.linalg.svd((2.0 * bits - 1).reshape(own, -1), full_matrices=False)
        axes = left @ right * (own / self.width) ** 0.5
        self._projection = axes.astype(np.float32) if self.width < own else None

    def __call__(self, texts: pl.Series) -> Singles:
        """[n, width]. Each distinct text goes through the model once."""
        distinct = texts.unique().sort()
        require(
            len(distinct) * self.width <= _MOST_VALUES,
            f"{len(distinct):,} distinct texts are over the limit of "
            f"{_MOST_VALUES // self.width:,}. Use fewer --embed-dims, or import the log in parts.",
        )
        vectors = np.zeros((len(distinct), self.width), np.float32)
        for start in range(0, len(distinct), _CHUNK):
            some = distinct.slice(start, _CHUNK).to_list()
            found = self._model.encode(some, normalize_embeddings=True, show_progress_bar=False)
            shrunk = found if self._projection is None else found @ self._projection
            vectors[start : start + _CHUNK] = shrunk
        return vectors if distinct.equals(texts) else vectors[distinct.search_sorted(texts)]


@plain_arguments
def embed(texts: Iterable[str], *, model: str = DEFAULT_MODEL, dims: int | None = None) -> Singles:
    """Turn texts into vectors, as `import_table(embed=...)` does, so that new ones can be served.

    It needs the extra `embed`.

    Args:
        model: a sentence-transformers model, by its name or its folder.
        dims: shrink each vector to this length.

    Examples:
        >>> nbreplay.embed(["Straw hat", "Silk scarf"], dims=16).shape
        (2, 16)
    """
    listed = [texts] if isinstance(texts, str) else list(texts)
    require(all(isinstance(each, str) for each in listed), "give texts, with none missing.")
    return Embedder(model, dims)(pl.Series(listed, dtype=pl.String))
