"""What is going on with a task, and the one thing to do next."""
