"""The plain document model and the number formats."""
