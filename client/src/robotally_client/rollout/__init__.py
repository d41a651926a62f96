"""The rollout worker: run one policy in one environment and record the episode."""

# The runner accepts only a worker with the same value. Increment it when the messages of
# `protocol.py` change, or when the same request would produce a different episode.
PROTOCOL_VERSION = 1
