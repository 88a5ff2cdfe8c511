"""Which trials, speakers and pairs of speakers carry a system's errors."""

import polars as pl

from evalkit.diagnosis.outcomes import Outcomes

_TARGET, _WRONG = pl.col("target"), pl.col("wrong")


def worst_trials(outcomes: Outcomes, count: int) -> pl.DataFrame:
    """That many of the misses, and of the false alarms. `margin` is how far each lies on the wrong side."""
    margin = pl.when(_TARGET).then(-pl.col("strength")).otherwise("strength")
    wrong = outcomes.frame.filter(_WRONG).with_columns(margin=margin)
    worst = wrong.filter(pl.col("margin").rank("ordinal", descending=True).over(_TARGET) <= count)
    trials = outcomes.scored.trials.take(worst["row"].to_numpy())
    described = {name: trials.column(name) for name in ("model", "test", "model.paths", "test.paths")}
    return worst.select(
        "row",
        "margin",
        pl.when(_TARGET).then(pl.lit("miss")).otherwise(pl.lit("false alarm")).alias("error"),
        "score",
        **{name.replace(".", "_"): values for name, values in described.items() if values is not None},
    )


def speakers(outcomes: Outcomes) -> pl.DataFrame:
    """Those with errors. A false alarm counts for both of its speakers, and half of it towards each one's share."""
    misses, false_alarms = outcomes.errors
    by_model = outcomes.frame.select("target", "wrong", number="model_speaker")
    by_test = outcomes.frame.filter(~_TARGET).select("target", "wrong", number="test_speaker")
    counted = (
        pl.concat([by_model, by_test])
        .group_by("number")
        .agg(
            targets=_TARGET.sum(),
            misses=(_TARGET & _WRONG).sum(),
            nontargets=(~_TARGET).sum(),
            false_alarms=(~_TARGET & _WRONG).sum(),
        )
    )
    shares = counted.with_columns(
        outcomes.name("number").alias("speaker"),
        miss_share=pl.col("misses") / max(1, misses),
        false_alarm_share=pl.col("false_alarms") / max(1, 2 * false_alarms),
    )
    shares = shares.with_columns(share=(pl.col("miss_share") + pl.col("false_alarm_share")) / 2)
    return shares.filter(pl.col("share") > 0).sort("share", "speaker", descending=[True, False])


def pairs(outcomes: Outcomes) -> pl.DataFrame:
    """Speakers who are taken for each other, in either direction."""
    counted = (
        outcomes.frame.filter(~_TARGET)
        .group_by(*_pair())
        .agg(nontargets=pl.len(), false_alarms=_WRONG.sum())
        .filter(pl.col("false_alarms") > 0)
    )
    named = counted.with_columns(
        outcomes.name("low").alias("speaker"),
        outcomes.name("high").alias("other"),
        share=pl.col("false_alarms") / outcomes.errors[1],
    )
    return named.sort("share", "nontargets", "speaker", "other", descending=[True, False, False, False])


def in_pairs(outcomes: Outcomes, chosen: pl.DataFrame) -> pl.Series:
    """Marks the non-target trials between the speakers of these rows of `pairs`."""
    listed = pl.struct(*_pair()).is_in(chosen.select(pl.struct("low", "high")).to_series().implode())
    return outcomes.frame.select(listed & ~_TARGET).to_series()


def _pair() -> tuple[pl.Expr, pl.Expr]:
    both = "model_speaker", "test_speaker"
    return pl.min_horizontal(both).alias("low"), pl.max_horizontal(both).alias("high")
