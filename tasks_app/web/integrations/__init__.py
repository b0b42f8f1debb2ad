"""The pages for alerts, their channels, and webhooks."""
