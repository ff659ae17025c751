"""A log's batches as a policy sees them whose codebook is not the log's own."""

from dataclasses import replace

import numpy as np
import polars as pl

from nbreplay.arrays import Floats
from nbreplay.data.batch import Batch
from nbreplay.data.codebook import Codebook
from nbreplay.data.features.encoding import Encoder
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import refuse_outcome, require_column
from nbreplay.data.validation import RowValidator
from nbreplay.errors import require


class Translation:
    """
    Args:
        rows_before: how many rows the policy has met; the count goes on from there.

    Attributes:
        reads: the raw columns that it needs in each batch.
    """

    def __init__(self, codebook: Codebook, log: Log, rows_before: int) -> None:
        self._codebook, self._rows_before, form = codebook, rows_before, codebook.features
        self._actions = np.append(codebook.actions.index(log.actions.ids), -1)
        role = None if form.encoded else log.layout.get("context")
        self._columns = []
        for part in form.context.parts:
            column = role or require_column(log.source, part.name, "the policy's features")
            refuse_outcome(log.source, log.layout, column, "a feature")
            self._columns.append(column)
        self._user = log.layout.get("user")
        if form.user_column:
            self._user = require_column(log.source, form.user_column, "the policy")
        self.reads = (*self._columns, *filter(None, [self._user]))

    def __call__(self, batch: Batch) -> Batch:
        codebook = self._codebook
        checks = RowValidator(batch.source, batch.frame)
        user = batch.user * 0
        if codebook.users is not None and self._user:
            user = codebook.users.index(checks.present(self._user))
            checks.flag(user < 0, self._user, "is not a whole number or a string")
        return replace(
            batch,
            row=batch.row + self._rows_before,
            context=checked_context(codebook.features.context, self._columns, checks),
            candidates=self._actions[batch.candidates],
            action=self._actions[batch.action],
            user=user,
            arm_lists=batch.arm_lists[:, :, : codebook.features.own_arm_width],
            items=codebook.items,
        )


def checked_context(encoder: Encoder, columns: list[str], checks: RowValidator) -> Floats:
    """Encode columns that the encoder was not fitted on, one for each of its parts."""
    frame = checks.frame
    for part, column in zip(encoder.parts, columns, strict=True):
        dtype = frame[column].dtype
        require(
            part.fits(dtype),
            f"{checks.source.name}: column {column!r} is of type {dtype}, unlike the one that the "
            "policy learned on. Store it as it was stored there.",
        )
        checks.feature(column, part.width if dtype.is_nested() else None)
    checks.stop()
    renamed = (frame[c].alias(part.name) for part, c in zip(encoder.parts, columns, strict=True))
    return encoder(pl.DataFrame(list(renamed)) if columns else frame)
