"""Real processes under random kills, against a provider that misbehaves and keeps its own ledger."""
