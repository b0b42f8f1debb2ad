"""A token endpoint for both kinds of token auth."""

import json
from functools import cache
from urllib.parse import parse_qsl

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt

from tests.support.script import Answer

CLIENT_SECRET = "Qx8~client+secret/4471"
EMAIL = "poller@acme.example.com"


@cache
def rsa_key():
    return rsa.generate_private_key(65537, 2048)


def pem_of(key):
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return key.private_bytes(*form).decode()


def key_file(token_uri, **changes):
    info = {"type": "service_account", "client_email": EMAIL, "private_key": pem_of(rsa_key()), "token_uri": token_uri}
    return json.dumps(info | changes, indent=2)


class Identity:
    """Answers POST /token on `script`. Only a signed assertion or the client secret gets a token."""

    def __init__(self, script, lifetime=3600):
        self.url, self.lifetime = f"{script.url}/token", lifetime
        self.issued, self.asked = [], []
        script.on("POST /token", self.answer)

    def answer(self, request):
        assert request.headers["content-type"] == "application/x-www-form-urlencoded"
        form = dict(parse_qsl(request.content.decode()))
        if form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer":
            public = rsa_key().public_key()
            pem = public.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
            form = jwt.decode(form["assertion"], pem, audience="https://oauth2.googleapis.com/token")
        elif (form["grant_type"], form.pop("client_secret", None)) != ("client_credentials", CLIENT_SECRET):
            return Answer(401, {"error": "invalid_client"})
        self.asked.append(form)
        self.issued.append(f"access-token-{len(self.issued) + 1:04}")
        return Answer(body={"access_token": self.issued[-1], "expires_in": self.lifetime, "token_type": "Bearer"})
