"""Which recordings share audio: the same content and channel, over the same time."""

import os
from collections.abc import Mapping

import numpy as np
import polars as pl

from evalkit.audio.source import split_location
from evalkit.components import Array, Rows
from evalkit.protocol.model import MIX, Condition, Protocol
from evalkit.tables.ids import numbered


class Overlaps:
    @classmethod
    def of_files(cls, protocol: Protocol, rows: Rows, digests: Mapping[str, str | None]) -> Overlaps:
        """Files with no digest are told apart by their paths, and recordings with no path by their ids."""
        own = "\0" + protocol.recordings["id"].gather(rows)
        audio = protocol.audio[rows].with_columns(pl.col("path").fill_null(own), row=rows)
        firsts, of_rows = numbered(audio["path"])
        paths = audio["path"].gather(firsts).to_list()
        _, contents = numbered(pl.Series([_content(path, digests.get(path)) for path in paths], dtype=pl.String))
        chosen = pl.col("channel")
        every_channel = audio["channel"].filter(audio["channel"] != MIX).unique().to_list() or [0]
        per_second = pl.when("in_samples").then(protocol.sample_rate).otherwise(1)  # the files' own, most often
        spans = audio.select(
            "row",
            content=pl.Series(contents[of_rows], dtype=pl.Int64),
            channel=pl.when(chosen != MIX).then(pl.concat_list(chosen)).otherwise(pl.lit(every_channel)),
            start=pl.col("start").fill_null(0) / per_second,
            end=pl.col("end").fill_null(np.inf) / per_second,
        )
        return cls(protocol, spans.explode("channel"))

    @classmethod
    def of_sounds(cls, protocol: Protocol, fingerprints: Array) -> Overlaps:
        """From a number for each recording's decoded samples, or 0. It finds a copy in another lossless format."""
        rows = np.flatnonzero(fingerprints)
        contents = np.unique(fingerprints[rows], return_inverse=True)[1]
        spans = pl.DataFrame({"row": rows, "content": contents}).with_columns(channel=0, start=0.0, end=np.inf)
        return cls(protocol, spans)

    def __init__(self, protocol: Protocol, spans: pl.DataFrame) -> None:
        self._spans = spans
        self._contents = np.full(len(protocol.recordings), -1)
        self._contents[self._spans["row"].to_numpy()] = self._spans["content"].to_numpy()

    def between(self, rows: Rows, others: Rows) -> list[tuple[int, int]]:
        """Each of `rows` that overlaps one of `others`, with such a one."""
        found = self._meeting(pl.DataFrame({"row": rows}), pl.DataFrame({"row": others}), [])
        return found.select("row", "other").unique("row", keep="first", maintain_order=True).sort("row").rows()

    def tests_in_enrolment(self, condition: Condition) -> pl.DataFrame:
        """Each `trial` whose test overlaps an enrolment recording of its model, which is `other`."""
        trials, models = condition.trials, condition.enroll_models
        # Few trials have their test in a file that enrols their model. Only those are compared in time.
        stride = self._contents.max() + 2
        model_index = trials.models.index
        test_rows = condition.test_rows[trials.tests.index]
        tested = pl.Series(model_index * stride + self._contents[test_rows])
        enrolled = pl.Series(models * stride + self._contents[condition.enroll_rows])
        near = np.flatnonzero(tested.is_in(enrolled.implode()).to_numpy())
        tests = {"trial": near, "model": model_index[near], "row": test_rows[near]}
        enrolments = pl.DataFrame({"model": models.astype(np.int32), "row": condition.enroll_rows})
        return self._meeting(pl.DataFrame(tests), enrolments, ["model"]).unique("trial").sort("trial")

    def _meeting(self, these: pl.DataFrame, those: pl.DataFrame, same: list[str]) -> pl.DataFrame:
        """A sweep in time: of the spans that start before one ends, the one that reaches furthest decides."""
        keys = [*same, "content", "channel"]
        furthest = pl.when(pl.col("end") == pl.col("reach")).then("row").forward_fill().over(keys)
        these, those = (side.join(self._spans, on="row") for side in (these, those))
        those = those.join(these, on=keys, how="semi").sort("start", "row")
        those = those.with_columns(reach=pl.col("end").cum_max().over(keys))
        those = those.select(*keys, "reach", begins="start", other=furthest)
        these = these.join(those, on=keys, how="semi").sort("end", "row")
        met = these.join_asof(
            those, left_on="end", right_on="begins", by=keys, allow_exact_matches=False, check_sortedness=False
        )
        return met.filter(pl.col("reach") > pl.col("start"))


def _content(path: str, digest: str | None) -> str:
    if digest is None:
        return os.path.normpath(path)
    return digest + split_location(path)[1] if ":" in path else digest
