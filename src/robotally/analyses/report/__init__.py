"""Every analysis that the data supports."""
