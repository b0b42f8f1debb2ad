"""Reading the books: what was spent, on what, and how much of it was wasted."""
