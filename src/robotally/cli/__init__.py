"""One small module per command: parsing only. Heavy imports wait until a command runs."""
