"""Seeded simulations of the level of every test and the coverage of every interval."""
