"""What a case's report says, in its terminal summary and on its page alike."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from evalkit.analysis.case import Case, Validation
from evalkit.analysis.results import CONFIDENCE
from evalkit.text import settings

ENOUGH_SPEAKERS = 40
NO_RATIO = "No likelihood ratio is given."


def signed(value: float) -> str:
    return f"{value:+z.2f}"


def headline(case: Case) -> str:
    if case.log10_lr is None or case.interval is None:
        return NO_RATIO
    low, high = map(signed, case.interval)
    if low == high and case.unbounded_log10_lr != case.log10_lr:
        return f"log10 LR = {signed(case.log10_lr)} (a bound, with the whole {CONFIDENCE:.0%} interval beyond it)"
    return f"log10 LR = {signed(case.log10_lr)} ({CONFIDENCE:.0%} interval {low} to {high})"


def conclusion(case: Case) -> list[str]:
    """What the figure means; or the reasons for none."""
    if case.log10_lr is None or case.validation is None or case.unbounded_log10_lr is None:
        return case.reasons
    factor = float(f"{10 ** abs(case.log10_lr):.2g}")
    likelier, other = ("same", "different") if case.log10_lr > 0 else ("different", "same")
    sentences = [
        f"The system's findings are about {factor:,.10g} times as probable if the {likelier}-speaker proposition is "
        f"true as if the {other}-speaker proposition is."
        if factor > 1
        else "The system's findings are about as probable under one proposition as under the other."
    ]
    if case.unbounded_log10_lr != case.log10_lr:
        sentences.append(
            "This is the bound: the system's own value lies further from LR = 1, where the validation has too few "
            "trials to support it."
        )
    return sentences


def figures(validation: Validation) -> list[tuple[str, str]]:
    def with_interval(name: str, scale: int = 1, form: str = "{:.3f}") -> str:
        text = form.format(scale * getattr(validation, name))
        ends = [form.format(scale * end) for end in validation.intervals.get(name, ())]
        return f"{text} ({' to '.join(ends)})" if ends else text

    def misleading(share: float, trials: int) -> str:
        return f"{share:.1%} ({round(share * trials):,} of {trials:,} trials)"

    return [
        ("Speakers", f"{validation.speakers:,}"),
        ("Cllr", with_interval("cllr")),
        ("minCllr", with_interval("min_cllr")),
        ("Equal error rate", with_interval("eer", 100, "{:.1f}%")),
        ("Same speaker, but LR below 1", misleading(validation.misleading_same_speaker, validation.targets)),
        (
            "Different speakers, but LR above 1",
            misleading(validation.misleading_different_speaker, validation.nontargets),
        ),
        ("Bounds on log10 LR (ELUB)", " to ".join(map(signed, validation.bounds))),
        ("Cllr within those bounds", f"{validation.bounded_cllr:.3f}"),
    ]


def number(value: float, unit: str) -> str:
    return f"{value:z.0f}" if unit == "Hz" else f"{value:z.1f}"


def component(table: Any) -> str:
    """As in 'noise (snr_db=10, sound=white)'. Options that are not set are left out."""
    if isinstance(table, list):
        return ", then ".join(map(component, table)) or "none"
    if not isinstance(table, Mapping):
        return str(table).lower()
    if "use" not in table:
        return "; ".join(f"{key}: {component(value)}" for key, value in table.items())
    options = settings({key: value for key, value in table.items() if key != "use" and value is not None})
    return f"{table['use']} ({options})" if options else str(table["use"])


def system_options(options: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in options.items():
        if key == "parts":
            yield from ((part["name"], component({k: v for k, v in part.items() if k != "name"})) for part in value)
        else:
            yield key, component(value)


def calibration(validation: Validation) -> str:
    """The weights, to six digits."""

    def short(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: short(inner) for key, inner in value.items()}
        return float(f"{value:.6g}") if isinstance(value, float) else value

    return f"to natural-log LRs, at even odds: {settings(short(validation.calibration))}"


def versions(case: Case) -> str:
    return ", ".join(f"{name} {version}" for name, version in case.provenance["versions"].items())


def cautions(case: Case) -> Iterator[str]:
    """The limits of this case in particular."""
    if not case.propositions.population:
        yield "No relevant population was stated. The validation's speakers are taken to stand for it."
    if validation := case.validation:
        if validation.speakers < ENOUGH_SPEAKERS:
            yield f"With {validation.speakers} speakers the validation is small, and may hold none of the rarer voices."
        if validation.cllr < 1 <= validation.intervals.get("cllr", (0, math.inf))[1]:
            yield "Cllr is below 1, but its interval is not: with other speakers, the system might be of no use."
        if case.setup.partition_column and case.setup.partition_column not in case.setup.where:
            yield (
                f"Every trial is within one {case.setup.partition_column}, so the LR gives no weight to the voices' "
                f"sharing it. The calibration pools the trials of every {case.setup.partition_column}."
            )
    for check in case.checks:
        if check.passed and check.measure == "Speech" and check.value > 1.25 * check.usual:
            yield f"Most of the validation's {check.role} side has less speech than the case's, and is used whole."
    yield from case.notes
