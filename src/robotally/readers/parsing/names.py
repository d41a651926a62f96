"""What the name of a column, a worksheet or a file says about its content.

Each pattern is matched against the whole normalized name.
"""

import re
from functools import cache

from robotally.episodes.columns import normalize_column_name

_POLICY_FAMILIES = (
    r"act|dp3?|bc(?:_?rnn|_?z)?|pi_?0?(?:_?5|_?fast)?|π_?0(?:_?5)?|gr[o0]{2}t|openpi|octo|rt_?[12x]"
    r"|\w*vla(?:_oft|_jepa)?|diffusion(?:_?policy)?|vq_?bet|tdmpc2?|rdt|cogact|ppo|sac|td3|iql|cql"
)
_STAGE_VERBS = (
    r"reach|approach|grasp|grip|lift|pick(?:_?up)?|place|transport|move|carry|release|insert|align"
    r"|contact|touch|open|close|pour|handover|retract|(?:stage|phase|subtask|subgoal|step)_?\d+"
)

# The name of a published policy, with an optional version.
KNOWN_POLICY = rf"(?:{_POLICY_FAMILIES})(?:_?[nv]?\d+[bkm]?)*"
# A name that is plausible for a policy.
POLICY = (
    rf"(?:\w+_)?(?:{KNOWN_POLICY}|baseline|ours|teleop|human|expert|scripted|finetuned|pretrained"
    r"|(?:policy|model|agent|method|ckpt|checkpoint|epoch|ck|v)_?\d*)(?:_\w+)?|[a-z]|\d+[km]?"
)
STAGE = rf"(?:\w+_)?(?:{_STAGE_VERBS})(?:_\w+)?"
STAGE_COLUMN = r"(?:sub_?(?:task|goal|step)|stage|phase|skill|milestone)(?:_(?:name|id|idx|index))?"
# A statement about one run that is true or false.
PREDICATE = (
    r"(?:is|has|was|did|in|at)_\w+|\w+_(?:on|off|ok|up|down|in|out|flag|once|at_end)|once|at_end|task"
    r"|(?:\w+_)?(?:\w{2,}[^e\W]ed|done|time_?out|collision|valid|invalid|hard|partial|sent|held"
    r"|stale|idle|stuck|lost|error|fault|e?_?stop|reset|drop|slip|retry)(?:_\w+)?"
)
STATISTIC = (
    r"(?:(?:grand|sub)_?)?totals?|overall|sum|mean|median|average|avg|min(?:imum)?|max(?:imum)?"
    r"|std(?:_?dev)?|st_?dev|sd|sem?|standard_(?:deviation|error)|variance|count|n|best|worst|range"
    r"|(?:success_)?rate|gesamt|summe|mittelwert|moyenne|promedio|σ|[合総总][计計]|平均"
)
TOTAL = (
    r"(?:\w+_)?(?:(?:grand|sub)_?)?totals?|(?:sub)?total_\w+|overall|gesamt|summe|σ|[合総总][计計]"
)
AVERAGE = r"(?:\w+_)?(?:mean|average|avg|mittelwert|moyenne|promedio|平均)(?:_\w+)?"
# A name that may denote all of several parts.
AGGREGATE = (
    rf"{TOTAL}|{AVERAGE}|(?:\w+_)?(?:all|both|any|combined|merged|master|sum|everything|overall"
    r"|summary|aggregated?|pooled)(?:_\w+)?"
)
IDENTIFIER = (
    r"(?:\w+_)?(?:episode|ep|eval|evaluation|trial|rollout|run|traj|trajectory|attempt|demo|test|seq"
    r"|sequence|take|reset|repeat|rep|scenario|case)(?:_?(?:id|idx|index|no|nr|num|number|count|counter))?"
    r"|(?!\w*(?:obj|object|phase|stage|subtask|chunk|action|waypoint|goal|item|frame)_)\w+_(?:id|idx|index)|id"
)
OBSERVER = r"(?:rater|annotator|labell?er|judge|reviewer|grader|scorer|coder)(?:_\w+)?"
# A directory that is named for the kind of its files.
FILE_ROLE = (
    r"(?:\w+_)?(?:label|annotation|outcome|result|sheet|score|meta|log|step|episode|rollout"
    r"|trajectorie|recording|data|raw|csv|parquet)s?"
)
# The columns of a contingency table of two policies.
AGREEMENT = r"(?:\w+_)?(?:both|neither|only|either|none)(?:_\w+)?"
SUMMARY = r"(?:\w+_)?(?:summary|rates|overview|stats|statistics|pivot|leaderboard)(?:_\w+)?"


def matches_name(pattern: str, name: str | None) -> bool:
    """Return whether the normalized `name` matches `pattern`."""
    return (
        name is not None
        and _compile_pattern(pattern).fullmatch(normalize_column_name(name[:80])) is not None
    )


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)
