"""PhAIL's time limits, in seconds."""

RUN_SECONDS_PER_ITEM = 30.0  # v1.0: a run's time limit is this times the number of items loaded
ITEM_LIMIT_S = 120.0  # the per-item time limit, measured from the previous placement
