"""Telling others: the event feed, webhooks, alerts and metrics."""
