"""Per-item Reliability and Speed, and time to success."""
