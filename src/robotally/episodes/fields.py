"""The columns of the episode table. Each field is declared once, in `FIELD_SPECS`."""

from dataclasses import KW_ONLY, dataclass

import polars as pl

from robotally_client.fields import BASELINE as BASELINE
from robotally_client.fields import EVENT_KINDS as EVENT_KINDS
from robotally_client.fields import IDENTITY as IDENTITY
from robotally_client.fields import LABELS as LABELS
from robotally_client.fields import OUTCOMES as OUTCOMES
from robotally_client.fields import UNNAMED as UNNAMED

RATE_SOURCE_OPTION = "the rate option"  # the `rate_source` of a rate that the caller gave
# Lower-case cell contents that mean "not recorded".
BLANKS = frozenset(["", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "?"])


@dataclass(frozen=True)
class Field:
    """One column of the episode table.

    Attributes:
        name: The column's name.
        dtype: The column's type.
        aliases: Other normalized headers that denote the field, separated by spaces. An earlier
            alias takes precedence over a later one, and `name` over all.
        default: The value for a source that does not record the field.
        unit: The unit of the stored values.
        bounds: The inclusive range, which `Episodes.get_numeric_column` validates.
        optional: Whether the column exists only if a source records it. An optional numeric
            field stays text if one of its values is not a number.
    """

    name: str
    dtype: type[pl.DataType]
    aliases: str = ""
    _: KW_ONLY
    default: str | None = None
    unit: str | None = None
    bounds: tuple[float, float] | None = None
    optional: bool = False


_EPISODE_ALIASES = " ".join(
    noun + suffix
    for noun in ("episode", "ep", "rollout", "traj", "trajectory", "trial", "run", "demo")
    for suffix in ("", "_id", "_index", "_idx", "_ix", "_no", "_nr", "_num", "_number")
)

FIELD_SPECS = (
    # Never null.
    Field("episode", pl.String, f"{_EPISODE_ALIASES} episode_in_env attempt id"),
    Field(
        "policy",
        pl.String,
        "policy_name model model_name policy_id method agent algorithm vendor supplier policy_type"
        " controller checkpoint ckpt",
    ),
    Field("suite", pl.String, "task_suite suite_name benchmark", default=UNNAMED),
    Field(
        "task",
        pl.String,
        "task_name object_class object item_class class item_type sku product env_name env task_id"
        " instruction",
        default=UNNAMED,
    ),
    Field("condition", pl.String, "perturbation perturbation_type", default=BASELINE),
    Field("outcome", pl.String, "result verdict pass_fail"),  # one of OUTCOMES
    # Null where not recorded.
    Field("outcome_word", pl.String),  # the source's own word
    Field("variant", pl.String, "variant_id"),
    Field(
        "start",
        pl.String,
        "start_id start_state init_state init_state_id initial_state initial_state_id"
        " init_index init_idx init_state_index init_state_idx",
    ),
    Field("block", pl.String, "block_id pair pair_id"),
    # Increases with the true order of running.
    Field("order", pl.Float64, "run_order seq sequence started_at timestamp datetime date_time"),
    # As stated by the source; never wall time in simulation.
    Field(
        "duration_s",
        pl.Float64,
        "duration duration_sec duration_seconds duration_min duration_ms duration_mins"
        " duration_minutes duration_secs duration_in_seconds duration_in_minutes time_taken elapsed"
        " elapsed_s elapsed_time run_time runtime completion_time seconds minutes",
        unit="s",
    ),
    Field("time_limit_s", pl.Float64, "time_limit time_limit_min timer timer_s", unit="s"),
    Field(
        "items_total",
        pl.Int64,
        "total_items items_loaded units_loaded loaded n_items num_items item_count items",
    ),
    Field(
        "items_moved",
        pl.Int64,
        "moved_items successful_items items_placed units_moved units_picked items_picked"
        " items_completed moved placed",
    ),
    Field("assists", pl.Int64, "assist n_assists num_assists interventions"),
    Field("serving", pl.String, "serving_arrangement"),
    Field("latency_ms", pl.Float64, "latency inference_latency inference_ms latency_s", unit="ms"),
    Field("video", pl.String, "video_path video_url"),
    # Control steps taken, where the source counts them.
    Field(
        "steps",
        pl.Int64,
        "num_steps n_steps episode_length episode_len ep_length ep_len episode_steps steps_taken",
    ),
    Field("step_limit", pl.Int64, "max_steps max_episode_steps"),
    # The control rate, for steps without a measured clock.
    Field("rate_hz", pl.Float64, "control_hz control_freq", unit="Hz"),
    Field("rate_source", pl.String),  # completes "20 Hz, from ...", or is RATE_SOURCE_OPTION
    Field("initial_row", pl.Boolean),  # whether a trajectory's first row precedes any action
    # Present only where a source records them.
    Field("score", pl.Float64, bounds=(0, 1), optional=True),
    Field("failure_mode", pl.String, "failure_reason failure_type", optional=True),
    Field("note", pl.String, "notes comment comments", optional=True),
    Field("session", pl.String, "session_id", optional=True),
    Field("training_step", pl.Int64, "train_step checkpoint_step global_step", optional=True),
    Field("strength", pl.Float64, "perturbation_strength", optional=True),
    Field("seed", pl.String, "env_seed episode_seed eval_seed", optional=True),
    Field("day", pl.String, optional=True),
    Field("date", pl.String, optional=True),
)
FIELDS_BY_NAME = {field.name: field for field in FIELD_SPECS}
# The columns that every episode table has.
FIELDS = pl.Schema({field.name: field.dtype for field in FIELD_SPECS if not field.optional})

# Bookkeeping, added by `read`. Users' own columns never start with an underscore.
KEY = "_key"  # UInt32, unique per episode; item events refer to it
SOURCE = "_source"  # index in `Episodes.sources` of the source that holds the trajectory
INDEX = "_index"  # row in that source's `episodes`
FILE = "_file"  # for messages
ROW = "_row"  # for messages: the row as an editor numbers it, or null
# Only while reading.
WORKSHEET = "_worksheet"  # in a workbook that has several
IMPLIED_POLICY = "_implied_policy"  # the name that a path or a worksheet gave the policy, if any

GENERATED_ID_PREFIX = "unnamed "  # starts the id of a run whose table gives none
# Normalized names of the columns that distinguish episodes which share an id.
REPEAT_COLUMNS = (
    "variant", "start", "block", "serving", "seed", "run", "run_id", "trial", "repeat",
    "replicate", "session", "day", "date", "checkpoint", "training_step", "strength", "step",
    "env", "env_id", "env_idx", "env_index", "worker",
)  # fmt: skip

# An extra column, where an episode may continue after its success: the step that decided it.
DECIDING_STEP = "deciding_step"

IS_SUCCESS = pl.col("outcome") == "success"
IS_LABELLED = pl.col("outcome") != "unlabelled"


def build_natural_sort_key(values: pl.Expr) -> pl.Expr:
    """Return a sort key for the text `values` under which "n4" precedes "n10"."""
    padded = values.str.to_lowercase().str.replace_all(r"(\d+)", "00000000000${1}")
    return padded.str.replace_all(r"0*(\d{12,})", "${1}")
