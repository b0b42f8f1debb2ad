"""Users, tokens and the audit log."""
