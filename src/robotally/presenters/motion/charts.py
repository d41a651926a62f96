"""The figure of `motion`."""

from collections.abc import Iterator

from robotally.analyses.motion.estimation import MotionEstimate
from robotally.document.figure import Figure
from robotally.episodes.fields import IS_SUCCESS
from robotally.presenters.charts.labels import MAX_ROW_COUNT, describe_truncation, join_labels
from robotally.presenters.charts.panels import BOX_CAPTION, build_box_panel, compute_quantiles
from robotally.presenters.motion.tables import build_metric_column
from robotally.presenters.spec import ChartContext

_PREFERRED_METRICS = ("duration_s", "jerk_mean", "path_length", "gripper_travel")


def build_figures(estimate: MotionEstimate, context: ChartContext) -> Iterator[Figure]:
    """Yield the distribution behind each mean, for up to four metrics."""
    means, keys = estimate.all_episodes or estimate.summary
    episodes, label = estimate.episode_metrics.frame, join_labels(keys)
    if estimate.all_episodes is None:
        episodes = episodes.filter(IS_SUCCESS)
    names = sorted(estimate.units, key=lambda name: name not in _PREFERRED_METRICS)
    panels = []
    for name in names[: len(_PREFERRED_METRICS)]:
        # A group without a mean has no successes, or has conflicting units.
        groups = (
            means.head(MAX_ROW_COUNT).drop_nulls(name).select(*keys, row=label, series="policy")
        )
        quantiles = compute_quantiles(episodes.select(_value=name, row=label), ["row"], "_value")
        boxes = groups.join(quantiles, on="row", maintain_order="left")
        if boxes.height:
            legend = context.palette.get_legend(boxes["series"].to_list())
            panels.append(
                build_box_panel("", boxes, build_metric_column(estimate, name).label, legend)
            )
    if panels:
        title = "How episodes moved" if estimate.all_episodes else "How successes moved"
        caption = BOX_CAPTION + describe_truncation(means.height, MAX_ROW_COUNT, "rows")
        yield Figure("motion", title, caption, panels, 2)
