"""The only home of raw SQL and of Django's private APIs."""
