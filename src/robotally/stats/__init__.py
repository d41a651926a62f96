"""Statistics on NumPy arrays, vectorised over many groups."""
