"""Joint factor analysis: supervector = m + V y + U x + D z, in units of the UBM's standard deviations.

y and z belong to a speaker and x to a recording. V, U and D are trained in that order, each with the others fixed.
"""

from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from evalkit.components import Array, Arrays, Backend, Batch, Dataset, Need, Pass
from evalkit.components.background import Rank, Speakers, choose_rank, require_repeats, require_speakers

from .factors import ScaledStatistics, Subspace, random_loadings

SPEAKER, SESSION, RESIDUAL = "speaker-subspace", "session-subspace", "residual"
FRESH_SPEAKERS = 8
"""The fewest speakers from whom `residual = "auto"` learns D."""


class Jfa(Backend):
    """Joint factor analysis: speaker models and test statistics with the session's effect removed."""

    name = "jfa"
    form = "jfa"
    roles = (SPEAKER, SESSION, RESIDUAL)
    ubm_forms = ("gmm",)
    uses_statistics = True

    speaker_rank: Rank = "auto"
    """Columns of V. "auto" is 300, or one fewer than the speakers if that is less."""
    session_rank: Rank = "auto"
    """Columns of U. "auto" is 100, or a tenth of the examples minus the speakers if that is less."""
    residual: Literal["auto", "em", "relevance"] = "auto"
    """Whether D is trained by EM or set from `relevance`. "auto" trains it if its speakers are mostly new to V."""
    relevance: PositiveFloat = 8
    """The MAP relevance factor that sets D = I / sqrt(relevance), or starts its training."""
    iterations: PositiveInt = 8
    """EM iterations for each of V, U and D."""
    session_seconds: PositiveFloat | None = None
    """For U, join a session's recordings up to this much speech; unset, use single recordings."""

    def needs(self) -> list[Need]:
        sessions = Need(SESSION, "session" if self.session_seconds else "recording", self.session_seconds)
        return [Need(SPEAKER), sessions, Need(RESIDUAL)]

    def resolve(self, data: Dataset) -> Self:
        size = self.ubm.state["means"].size
        speakers = require_speakers(data, SPEAKER)
        repeats = require_repeats(data.role(SESSION), SESSION)
        for_v = f"one fewer than the {speakers:,} speakers; supervectors of {size:,} values"
        for_u = f"{len(data.role(SESSION)):,} examples minus their speakers; supervectors of {size:,} values"
        # V explains its own speakers nearly in full, so on them EM would shrink D to nothing.
        known = np.isin(np.unique(data.role(RESIDUAL).speakers), data.speakers)
        fresh = np.count_nonzero(~known) >= max(FRESH_SPEAKERS, len(known) / 2)
        return self.model_copy(
            update={
                "speaker_rank": choose_rank(self, "speaker_rank", 300, min(speakers - 1, size), for_v),
                "session_rank": choose_rank(self, "session_rank", min(100, repeats // 10), min(repeats, size), for_u),
                "residual": ("em" if fresh else "relevance") if self.residual == "auto" else self.residual,
            }
        )

    def start(self, data: Dataset) -> Arrays:
        rng = data.rng()
        shape = self.ubm.state["means"].shape
        return {
            SPEAKER: random_loadings(rng, shape, int(self.speaker_rank)),
            SESSION: random_loadings(rng, shape, int(self.session_rank)),
            RESIDUAL: np.full(shape, self.relevance**-0.5, np.float32),
        }

    def passes(self) -> list[Pass]:
        roles = self.roles if self.residual == "em" else (SPEAKER, SESSION)
        return [Pass(role, iteration, role) for role in roles for iteration in range(self.iterations)]

    def accumulate(self, batch: Batch, step: Pass) -> Arrays:
        statistics = ScaledStatistics.of(batch, self.ubm.state)
        speakers = Speakers(batch.speakers)
        pooled = _pool(statistics, speakers)
        if step.name == SPEAKER:
            return self._voices.accumulate(pooled)
        # The speaker's place is estimated without U and the trained D, so each stage is an exact EM on fixed data.
        voices = self._voices.offsets(self._voices.factors(pooled))
        rest = pooled.without(voices)
        own = voices + rest.sums / (rest.counts[:, :, None] + np.float32(self.relevance))
        sessions = statistics.without(own[speakers.of_example])
        if step.name == SESSION:
            # A speaker's only recording shows no session effect: it would just pull U towards zero.
            return self._sessions.accumulate(sessions[speakers.sizes[speakers.of_example] > 1])
        compensated = statistics.without(self._sessions.offsets(self._sessions.factors(sessions)))
        return self._accumulate_residual(_pool(compensated, speakers).without(voices))

    def update(self, totals: Arrays, step: Pass) -> Arrays:
        if step.name != RESIDUAL:
            subspace = self._voices if step.name == SPEAKER else self._sessions
            return {**self.state, step.name: subspace.updated(totals)}
        seen = totals["weighted_moments"] > 0
        scales = np.divide(totals["products"], totals["weighted_moments"], out=self.state[RESIDUAL].copy(), where=seen)
        scales *= np.sqrt(totals["moments"] / totals["examples"])  # minimum divergence
        return {**self.state, RESIDUAL: scales}

    def enroll(self, batch: Batch) -> Arrays:
        """The speaker's offsets V y + D z from the UBM's means, from the joint posterior of y, x and z."""
        statistics = ScaledStatistics.of(batch, self.ubm.state)
        variances = self.state[RESIDUAL] ** 2
        # Integrating z out scales a component's statistics by 1 / (1 + n d^2).
        kept = 1 / (1 + statistics.counts * variances.mean(axis=1))
        factors = self._joint.factors(ScaledStatistics(statistics.counts * kept, statistics.sums * kept[:, :, None]))
        voices = self._voices.offsets(factors[:, : self._voices.rank])
        rest = statistics.without(voices + self._sessions.offsets(factors[:, self._voices.rank :]))
        residuals = variances * rest.sums / (1 + rest.counts[:, :, None] * variances)
        return {"offsets": (voices + residuals) * self._deviations}

    def summarise(self, batch: Batch) -> Arrays:
        return {"session_factors": self._sessions.factors(ScaledStatistics.of(batch, self.ubm.state))}

    def session_offsets(self, summaries: Arrays) -> Array:
        """(tests, components, dimensions) U x, in the features' units."""
        return self._sessions.offsets(summaries["session_factors"]) * self._deviations

    def _accumulate_residual(self, rest: ScaledStatistics) -> Arrays:
        """The E step for D: a factor analysis of rank 1 for each value of the supervector."""
        counts, scales = rest.counts[:, :, None], self.state[RESIDUAL]
        precisions = 1 + counts * scales**2
        means = scales * rest.sums / precisions
        moments = means**2 + 1 / precisions
        return {
            "examples": np.array(len(rest)),
            "objective": (means**2 * precisions - np.log(precisions)).sum(dtype=np.float64) / 2,
            "moments": moments.sum(axis=0),
            "weighted_moments": (counts * moments).sum(axis=0),
            "products": (rest.sums * means).sum(axis=0),
        }

    @cached_property
    def _voices(self) -> Subspace:
        return Subspace(self.state[SPEAKER])

    @cached_property
    def _sessions(self) -> Subspace:
        return Subspace(self.state[SESSION])

    @cached_property
    def _joint(self) -> Subspace:
        return Subspace(np.concatenate([self.state[SPEAKER], self.state[SESSION]], axis=2))

    @property
    def _deviations(self) -> Array:
        return np.sqrt(self.ubm.state["variances"], dtype=np.float32)


def _pool(statistics: ScaledStatistics, speakers: Speakers) -> ScaledStatistics:
    return ScaledStatistics(speakers.sums(statistics.counts), speakers.sums(statistics.sums))
