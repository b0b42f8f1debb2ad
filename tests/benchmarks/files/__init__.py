"""Files in and out: speed, memory, and what they cost other tasks."""
