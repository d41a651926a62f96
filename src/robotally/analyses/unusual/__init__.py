"""The successes that differ most from the typical one of their policy and task."""
