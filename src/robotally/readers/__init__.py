"""Files in, episodes out."""
