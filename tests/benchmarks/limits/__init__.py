"""Backlogs at a provider with a rate limit, a cap on jobs and expiring results, judged from its own ledger."""
