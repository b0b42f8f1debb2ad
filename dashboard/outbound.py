"""The environment's part in calls that leave. Libraries read it for themselves, each in its own way."""

import os
from collections.abc import Iterable

from django.core.exceptions import ImproperlyConfigured

from tasks_app.common.proxy import Proxy, proxy_in

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


def proxy_setting(url: str, exempt: Iterable[str]) -> Proxy | None:
    try:
        return proxy_in(url, exempt)
    except ValueError as fault:
        raise ImproperlyConfigured(str(fault)) from None


def drop_proxy_variables() -> list[str]:
    """Removes the variables by which a library would pass the address guard by. Returns those that had a value."""
    found = [name for name in os.environ if name.lower() in _PROXY_VARIABLES]
    return [name for name in found if os.environ.pop(name)]


def share_certificate_authorities() -> None:
    """Has requests and boto3 trust what the rest of Python does, unless they were given a bundle of their own."""
    if bundle := os.environ.get("SSL_CERT_FILE"):
        os.environ.setdefault("REQUESTS_CA_BUNDLE", bundle)
