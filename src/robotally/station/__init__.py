"""The server of a blind study on a real robot: its state machine, web console and robot drivers."""
