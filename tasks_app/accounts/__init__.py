"""People, tokens, and the record of logins."""
