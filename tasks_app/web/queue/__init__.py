"""A provider's queue: its page, the overview's panel, and the words for why tasks wait."""
