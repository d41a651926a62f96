"""The motion metrics of each episode, and their means."""
