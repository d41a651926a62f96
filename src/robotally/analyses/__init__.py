"""One module per question. No file access, and no knowledge of formats."""
