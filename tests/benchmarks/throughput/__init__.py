"""Recorded reads a second: Longwatch, one Celery task per poll, and the HTTP client alone."""
