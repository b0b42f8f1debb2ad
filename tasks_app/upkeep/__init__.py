"""A year of data: retention, erasure on request, and backups."""
