"""What a view needs to know of a live refresh, which static/js/live.js makes."""

from django.http import HttpRequest


def wanted(request: HttpRequest, *ids: str) -> bool:
    """Whether any of these elements will be used. A refresh names those that it wants, so a view can skip the rest."""
    named = request.headers.get("X-Live")
    return named is None or not set(ids).isdisjoint(named.split())
