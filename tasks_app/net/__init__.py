"""The one way out: the HTTP client, credentials, access tokens and the address guard."""
