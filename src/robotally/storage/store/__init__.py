"""The Parquet store and the episode log."""
