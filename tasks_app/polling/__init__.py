"""The loop that makes the calls that are due."""
