"""Looking a task up, notes, and replies to customers."""
