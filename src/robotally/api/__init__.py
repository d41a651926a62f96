"""The public functions, and the `Result` that they return."""
