"""The statistics: metrics with intervals over speakers, paired tests, and the results that hold them."""

from evalkit.analysis.arrays import evaluate_scores
from evalkit.analysis.evaluation import break_down, evaluate
from evalkit.analysis.questions import Questions
from evalkit.analysis.results import Comparison, MetricInfo, Results, Row
from evalkit.analysis.scored import Scored

__all__ = [
    "Comparison",
    "MetricInfo",
    "Questions",
    "Results",
    "Row",
    "Scored",
    "break_down",
    "evaluate",
    "evaluate_scores",
]
