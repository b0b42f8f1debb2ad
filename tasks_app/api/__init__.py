"""The HTTP API: parse, call the engine, answer."""
