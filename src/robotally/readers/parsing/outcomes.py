"""Map outcome words to outcomes. An unknown word is never guessed."""

from collections.abc import Sequence
from functools import lru_cache

from robotally.episodes.fields import BLANKS

TICK_MARKS = frozenset("✓✔✅☑")
_WORDS_BY_OUTCOME = {
    "success": "success,successful,succeeded,succeed,pass,passed,ok,yes,true,1,✓,✔,✅,☑",
    "failure": "fail,failed,failure,unsuccessful,stalled,no,false,0,✗,✘,✕,✖,❌,×",
    "timeout": "timeout,timed out,ran out of time,out of time,time limit",
    "safety_stop": "safety,safety stop,emergency stop,e-stop,protective stop",
    "error": "error,errored,system,system error",
    "unlabelled": "unlabelled,unlabeled",
}


@lru_cache(4096)
def normalize_outcome_word(word: str) -> str:
    """Return the comparison key of `word`, without case, separators or a trailing ".0"."""
    key = "".join(word.casefold().split()).replace("_", "").replace("\ufe0f", "")
    key = key.removesuffix(".0").removesuffix(",0").removesuffix(".00").removesuffix(".")
    return key.replace("-", "") if key[:1].isalpha() else key


_OUTCOME_BY_KEY = {
    normalize_outcome_word(word): outcome
    for outcome, words in _WORDS_BY_OUTCOME.items()
    for word in words.split(",")
}


def parse_outcome(word: str | None, success_means: Sequence[str] = ()) -> str | None:
    """Return the outcome that `word` denotes, or None if the word is unknown.

    With `success_means`, only those words are successes. Other known words keep their kind of
    failure, and unknown words are plain failures.
    """
    key = normalize_outcome_word(word or "")
    if word is not None and key in map(normalize_outcome_word, success_means):
        return "success"
    if word is None or word.strip().casefold() in BLANKS:
        return "unlabelled"
    outcome = _OUTCOME_BY_KEY.get(key)
    return "failure" if success_means and outcome in (None, "success") else outcome


def is_boolean_word(word: str) -> bool:
    """Return whether `word` is a truth value, which does not say what it is true of."""
    return normalize_outcome_word(word) in ("0", "1", "true", "false", "yes", "no")
