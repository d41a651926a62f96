"""What was recorded: the episode table, item events and trajectory batches."""
