"""The episode explorer: a local web application that lists, plays and labels episodes."""
