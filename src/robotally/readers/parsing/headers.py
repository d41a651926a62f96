"""Map column headers to fields."""

from robotally.episodes.columns import extract_unit, normalize_column_name
from robotally.episodes.fields import FIELD_SPECS
from robotally.episodes.units import SECONDS_PER_UNIT

# Columns of plain tables that are not episode fields. An earlier alias takes precedence.
_ROLE_ALIASES = {
    "success": (
        "success is_success succeeded successful task_success passed next_success solved"
        " env_success episode_success info_success metrics_success"
    ),
    # Step tables and item events.
    "t": (
        "sim_time t time time_s t_s timestamp timestamp_s stamp time_sec t_ms time_ms "
        "timestamp_ms timestamp_us t_ns time_ns timestamp_ns elapsed_s elapsed elapsed_time"
    ),
    "step": (
        "step step_idx step_index step_id timestep time_step frame_index frame_idx frame tick"
        " step_in_episode episode_step step_num step_number"
    ),
    "kind": "kind event event_kind event_type",
    # Count tables.
    "trials": (
        "trials n_trials num_trials attempts episodes n_episodes num_episodes rollouts n_rollouts"
        " num_rollouts total_episodes total_trials runs n total"
    ),
    "successes": (
        "successes n_success n_successes num_success num_successes success_count total_successes"
    ),
    "failures": "failures n_failures num_failures fails failure fail failed",
    # Sheets that cut a log into episodes.
    "start_s": "start_s start_time t_start begin from",
    "end_s": "end_s end_time t_end end stop to",
}
HEADER_ALIASES = {
    field.name: list(dict.fromkeys([field.name, *field.aliases.split()]))
    for field in FIELD_SPECS
    if field.name not in ("outcome_word", "rate_source")
} | {name: aliases.split() for name, aliases in _ROLE_ALIASES.items()}
KNOWN_HEADERS = frozenset(alias for aliases in HEADER_ALIASES.values() for alias in aliases)


def resolve_field_name(name: str) -> str:
    """Return the field that `name` is an alias of, or else `name` itself."""
    key = normalize_column_name(name)
    if key in HEADER_ALIASES:
        return key
    fields = (field for field, aliases in HEADER_ALIASES.items() if key in aliases)
    return next(fields, name.strip())


def is_rate_header(header: str) -> bool:
    """Return whether `header`, such as "Success %", denotes a proportion."""
    words = {*normalize_column_name(header).split("_"), extract_unit(header)}
    return "%" in header or bool({"rate", "pct", "percent"} & words)


def extract_time_unit(header: str) -> str | None:
    """Return the unit in a header such as "Duration (min.)", "duration_min" or "minutes_taken"."""
    *first_words, last_word = normalize_column_name(header).split("_")
    spelled_out = (word for word in first_words if len(word) > 4 and word in SECONDS_PER_UNIT)
    unit = extract_unit(header) or (
        last_word if last_word in SECONDS_PER_UNIT else next(spelled_out, None)
    )
    return unit and unit.removesuffix(".")
