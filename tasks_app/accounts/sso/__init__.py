"""Single sign-on through OpenID Connect. `issuer` and `backend` need the [sso] extra."""
