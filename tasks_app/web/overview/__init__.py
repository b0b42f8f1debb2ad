"""The home page: what needs a person, and whether the cause is at the provider or here."""
