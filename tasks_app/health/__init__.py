"""How each provider and its queue are doing, and which tasks need a person."""
