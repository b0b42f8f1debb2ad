"""A provider as data: its definition, the requests that follow from it, and what its replies mean."""
