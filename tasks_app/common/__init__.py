"""Text, JSON, durations, errors, encryption, masking and addresses: what knows nothing of tasks."""
