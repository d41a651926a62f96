"""The steps from sources to `Episodes` that are the same for every format."""
