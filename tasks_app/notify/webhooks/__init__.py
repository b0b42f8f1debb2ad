"""Events pushed to receivers, at least once, signed as Standard Webhooks."""
