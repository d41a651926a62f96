"""Is one policy better than another?"""

from robotally.analyses.compare.analysis import compare

__all__ = ["compare"]
