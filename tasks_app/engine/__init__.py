"""Everything that changes a task or calls a provider."""
