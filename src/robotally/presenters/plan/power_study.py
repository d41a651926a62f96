"""The presentation of the PhAIL paper's power study."""

from collections.abc import Iterator, Sequence

import polars as pl

from robotally.analyses.plan.power_study import PowerStudyEstimate
from robotally.core.diagnostics import Diagnostic
from robotally.core.text import format_list
from robotally.document.tables import Column, TableView
from robotally.presenters.design import describe_stratification, format_split_prefix
from robotally.presenters.labels import build_label_columns
from robotally.presenters.spec import Presentation
from robotally.presenters.timeline import describe_audit
from robotally.stats.power_study import ALPHA, RMST_HORIZON_S, TESTS

TITLE = "How often each test detects the difference"
LABEL_BY_TEST = dict(
    zip(TESTS, ["success by 30 s", "success by 60 s", "RMST", "curve test"], strict=True)
)

_MAX_FINDING_COUNT = 6
_TARGET_POWER = 0.8


def format_caption(estimate: PowerStudyEstimate) -> str:
    """Return the caption of the table and the figure."""
    return (
        f"The share of {estimate.trial_count:,} trials with p < {ALPHA}, each with "
        f"{estimate.draw_count:,} resamples."
    )


def present_power_study(estimate: PowerStudyEstimate) -> Presentation:
    """State the size at which each pair reaches 80% power."""
    frame, by = estimate.power_by_test, estimate.runs.by
    columns = [
        *build_label_columns(frame, by, *by),
        Column("a", "A"),
        Column("b", "B"),
        Column("size", "Runs a class", "count"),
        *(Column(test, label, "share", 0) for test, label in LABEL_BY_TEST.items()),
    ]
    pairs = list(frame.iter_slices(len(estimate.sizes)))[:_MAX_FINDING_COUNT]
    return Presentation(
        findings=[_describe_pair(pair, by) for pair in pairs],
        views=[TableView(TITLE, frame, columns, format_caption(estimate))],
        diagnostics=list(_build_diagnostics(estimate)),
        method={
            "study": "PhAIL's power study",
            "sizes": estimate.sizes,
            "trials": estimate.trial_count,
            "draws": estimate.draw_count,
            "alpha": ALPHA,
            "rmst_horizon_s": RMST_HORIZON_S,
            "horizon_s": estimate.audit.horizon,
            "as_published": estimate.as_published,
        },
    )


def _describe_pair(pair: pl.DataFrame, by: Sequence[str]) -> str:
    sufficient = pair.filter(pl.max_horizontal(TESTS) >= _TARGET_POWER)
    row = sufficient.row(0, named=True) if sufficient.height else pair.row(-1, named=True)
    prefix = f"{format_split_prefix(row, by)}{row['a']} v {row['b']}: "
    labels = LABEL_BY_TEST | {"curve": "the curve test"}
    if sufficient.height:
        tests = format_list(labels[test] for test in TESTS if row[test] >= _TARGET_POWER)
        return f"{prefix}{row['size']} runs a class give {_TARGET_POWER:.0%} power with {tests}."
    best = max(TESTS, key=row.__getitem__)
    return (
        f"{prefix}no test reaches {_TARGET_POWER:.0%} power with {row['size']} runs a class; the "
        f"best is {labels[best]}, at {row[best]:.0%}."
    )


def _build_diagnostics(estimate: PowerStudyEstimate) -> Iterator[Diagnostic]:
    yield from describe_audit(estimate.audit)
    yield from describe_stratification(estimate.runs)
    yield Diagnostic(
        "pilot_taken_as_true",
        "Trials are drawn from the pilot, and take its differences as true. Even equal policies "
        "differ in a pilot, so power at sizes near the pilot's own is biased high.",
    )
    if estimate.sizes[0] < 10:
        message = (
            "Under 10 runs a class these bootstrap tests exceed their level, so their power is "
            "biased high."
        )
        yield Diagnostic("bootstrap_exceeds_level", message)
    if estimate.draw_count < 100:
        yield Diagnostic(
            "few_draws", f"{estimate.draw_count} draws make p coarse; use 200 or more."
        )
