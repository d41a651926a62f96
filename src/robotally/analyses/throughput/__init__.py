"""PhAIL v1.0: completion, units per hour and time between failures."""
