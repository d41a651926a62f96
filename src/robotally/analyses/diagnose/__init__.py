"""`diagnose`: events, phases, failure modes, and the causes of changes."""
