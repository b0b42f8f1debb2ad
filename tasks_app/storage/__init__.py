"""The bytes of files: where they lie, how they get there, and whether there is room for them."""
