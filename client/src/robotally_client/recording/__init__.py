"""The recorder, its episode log and its Gymnasium wrappers."""
