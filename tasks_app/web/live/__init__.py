"""Live pages: one tail of the database in each web process, and a websocket for each browser."""
