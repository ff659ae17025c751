"""The ways in which a log's features can lose their signal, and the warnings about them."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, feature_matrix, inner
from nbreplay.data.batch import Batch
from nbreplay.data.codebook import Codebook
from nbreplay.data.features.encoding import Categories, Encoder, Numbers, category_rows
from nbreplay.data.features.survey import FeatureSurvey, UsualValues, missing_note, numbers_as_text
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import find_column
from nbreplay.data.side_tables.items import item_encoder, item_rows
from nbreplay.errors import listing

_MOST_UNKNOWN = 0.05
"""The share of a column's values that may be new to a saved policy without a warning."""


class LogSurvey(FeatureSurvey):
    """The survey of a log's features, which takes in batches that were read with them."""

    def __init__(self, log: Log) -> None:
        super().__init__(log.layout.feature_columns, log.usual_values)
        self._log = log

    @classmethod
    def of(cls, log: Log, batches: Iterable[Batch]) -> "LogSurvey":
        survey = cls(log)
        for batch in batches:
            survey.add_batch(batch)
        return survey

    def add_batch(self, batch: Batch) -> None:
        values = {name: self._values(batch, name) for name in self._usual}
        self.add(len(batch), batch.gaps.sum(axis=0) if batch.gaps.size else 0, values)

    def _values(self, batch: Batch, column: str) -> Floats:
        layout = self._log.layout
        if column == layout.get("arm_features"):
            return batch.at_logged(batch.arm_lists)
        if layout.features is None:
            return batch.context
        return feature_matrix(batch.frame[column], len(self._usual[column].middle))[0]

    def warnings(self) -> list[str]:
        log, found = self._log, list(self.outliers())
        if log.encoder:
            found += _text_warnings(
                log.encoder, log.feature_sample, log.layout.categories, "feature"
            )
        if (items := log.layout.items) is not None:
            encoder = item_encoder(items)
            found += _item_survey(items, encoder).outliers("item feature")
            found += _text_warnings(encoder, items, log.layout.categories, "item feature")
        return found

    def notes(self) -> list[str]:
        counts = {"Features": self.missing_by_column}
        if (items := self._log.layout.items) is not None:
            counts["Item features"] = _item_survey(items, item_encoder(items)).missing_by_column
        return [missing_note(missing, whose) for whose, missing in counts.items() if missing]


def _text_warnings(
    encoder: Encoder, sample: pl.DataFrame, declared: Collection[str], whose: str
) -> Iterator[str]:
    for part in encoder.parts:
        dtype = sample.schema[part.name]
        if pl.String in (dtype, inner(dtype)) and not find_column(part.name, declared):
            yield from numbers_as_text(sample[part.name], whose)


def _item_survey(items: pl.DataFrame, encoder: Encoder) -> FeatureSurvey:
    values, missing = {}, []
    for part in encoder.parts:
        if isinstance(part, Numbers):
            values[part.name] = feature_matrix(items[part.name], part.length)[0]
            missing.append(np.isnan(values[part.name]).any(axis=1).sum())
        else:
            missing.append(items[part.name].null_count())
    usual = {name: UsualValues.fit(each) for name, each in values.items()}
    survey = FeatureSurvey([part.name for part in encoder.parts], usual)
    survey.add(items.height, np.array(missing, np.int64), values)
    return survey


def unknown_categories(codebook: Codebook, log: Log) -> Iterator[str]:
    """Warnings about values of the log's sample, and of its items, that a policy never saw."""
    features = codebook.features
    parts = [part for part in features.context.parts if isinstance(part, Categories)]
    if columns := [str(find_column(part.name, log.source.schema)) for part in parts]:
        sample = pl.concat(batch.frame[columns] for batch in log.sample_of(columns))
        for part, column in zip(parts, columns, strict=True):
            yield from _unknown(part, sample[column], "feature")
    if features.items and codebook.item_table is not None:
        items = item_rows(codebook.item_table, log.actions, log.name)
        for each in features.items.parts:
            if isinstance(each, Categories):
                yield from _unknown(each, items[each.name], "item feature")


def _unknown(part: Categories, column: pl.Series, whose: str) -> Iterator[str]:
    text = category_rows(column)[0]
    if part.values is not None:
        new, known = text.filter(part.places(text) < 0), part.values
    else:
        overlaps = not part.commonest or text.is_in(part.commonest).any()
        new, known = text.head(0) if overlaps else text, part.commonest
    if len(new) > _MOST_UNKNOWN * len(text):
        share = f"{len(new) / len(text):.0%} of the values" if part.values else "The values"
        yield (
            f"{share} of the {whose} {column.name!r} are categories that it never saw in training, "
            f"such as {listing(new.unique(maintain_order=True).head(3))}, so they tell it nothing. "
            f"It knows {listing(known, 5)}. Spell them as in the training log, or train it again."
        )
