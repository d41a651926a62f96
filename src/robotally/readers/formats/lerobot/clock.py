"""Resolve a dataset's clock. Timestamps are usually frame / fps, and fps is sometimes wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.options import format_option_name
from robotally.readers.formats._datasets.diagnostics import report_removed_idle_steps
from robotally.readers.formats.lerobot.meta import Dataset
from robotally.readers.formats.lerobot.state import StateLayout
from robotally.readers.formats.lerobot.steps import StepData
from robotally.suites import libero

LIBERO_RENDER_FPS = 80  # the video frame rate, which LeRobot 0.6 declares in its recordings
_CONVERSION_FPS = (10, 30, LIBERO_RENDER_FPS)  # the Hub conversions; LeRobot's config before 0.6.1
_LIBERO_OBJECTS = (
    "black bowl|alphabet soup|cream cheese|moka pot|bbq sauce|chocolate pudding|wine bottle"
    "|yellow and white mug|compartment of the caddy|drawer of the cabinet|salad dressing"
)


@dataclass(frozen=True)
class Clock:
    """A control rate, or None for `rate_hz` if the timestamps are measured."""

    rate_hz: float | None
    rate_source: str | None
    diagnostics: Sequence[Diagnostic]

    @property
    def is_measured(self) -> bool:
        return self.rate_hz is None


def has_conversion_fps(dataset: Dataset, steps: StepData, state: StateLayout) -> bool:
    """Return whether `dataset` is a conversion of LIBERO with one of the known wrong fps."""
    if dataset.info.fps not in _CONVERSION_FPS or not state.is_robosuite:
        return False
    return steps.episodes["task"].str.contains(_LIBERO_OBJECTS).any()


def resolve_clock(dataset: Dataset, steps: StepData, use_libero_rate: bool) -> Clock:
    """Return LIBERO's rate, the measured timestamps or the declared fps, in that precedence."""
    fps, name = dataset.info.fps, dataset.root.name
    diagnostics = report_removed_idle_steps(dataset.root)
    if use_libero_rate:
        message = (
            f"A LeRobot dataset of LIBERO declares {fps:g} fps, but LIBERO steps at 20 Hz, "
            f"so 20 Hz is used. {format_option_name('rate')} overrides it."
        )
        diagnostics.append(Diagnostic("libero_fps_corrected", message, values={"fps": fps}))
        return Clock(libero.RATE_HZ, libero.RATE_SOURCE, diagnostics)

    span = pl.col("last") - pl.col("first")
    nominal_span = (pl.col("steps") - 1) / fps
    is_irregular, is_constant, max_timestamp = steps.time_spans.select(
        is_irregular=((span - nominal_span).abs() > 1e-4 + 1e-6 * nominal_span).any(),
        is_constant=((span == 0) & (nominal_span > 0)).any(),
        max_timestamp=pl.col("last").max(),
    ).row(0)
    # Float32 resolves Unix time only to 128 s. Require a hundredth of a frame.
    is_float32 = steps.first_row.schema.get("timestamp") == pl.Float32
    is_coarse = is_float32 and (max_timestamp or 0) * fps > 2**24 / 100
    if is_irregular and not (is_constant or is_coarse):
        message = f"The timestamps of {name} are not frame / fps, so they are used as its clock."
        return Clock(None, None, [*diagnostics, Diagnostic("measured_timestamps", message)])
    if is_irregular:
        message = f"The timestamps of {name} are too coarse to use."
        diagnostics.append(Diagnostic("coarse_timestamps", message))
    message = "LeRobot's fps is nominal: durations do not include stalls of a real robot."
    return Clock(fps, "the dataset's fps", [*diagnostics, Diagnostic("nominal_fps", message)])
