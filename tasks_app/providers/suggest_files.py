"""Where a result seems to have its files, and the `files` keys that would keep them. These are only offered."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any
from urllib.parse import unquote

import httpx

from tasks_app.common import addresses, mediatypes
from tasks_app.common.jsontext import texts_in
from tasks_app.common.limits import MAX_RESULT_FILES
from tasks_app.providers import suggest
from tasks_app.providers.definition import Definition, Links
from tasks_app.providers.expressions import value_or_none
from tasks_app.providers.files import inline_file, may_fetch
from tasks_app.providers.links import link_to, whole_link

_MOST_VALUES, _MOST_PLACES, _DEEPEST = 5000, 8, 8
_URL_WORDS = {"url", "urls", "uri", "uris", "href"}
_FILE_WORDS = suggest.MEDIA | suggest.RESULTS
# What is under these came from the caller, is a model's own text, or leads to the API or to a page.
_NOT_FILES = (
    suggest.NOT_OUTPUT
    | suggest.ABOUT_THE_API
    | {"text", "prompt", "caption", "description", "message", "logs", "source", "sources", "citations", "annotations"}
    | {"web", "page", "next", "docs"}
)
_BASE64 = re.compile(r"[\w+/-]{16}", re.ASCII)
_TYPE_KEYS = ("mime_type", "mimeType", "content_type", "contentType")
_TYPES_BY_START = {"iVBOR": "image/png", "/9j/": "image/jpeg", "JVBER": "application/pdf"}
_VERSION = re.compile(r"api|v\d\w{0,8}")


def places(result: Any) -> dict[str, list[str]]:
    """Expressions over `result` that seem to give files, each with the links and data: URIs that it gives."""
    expressions = dict.fromkeys(filter(None, islice(_walk(result, "result", (), set(), 0), _MOST_VALUES)))
    scope = {"result": result}
    return {
        expression: list(islice(filter(is_address, texts_in(value_or_none(expression, scope))), MAX_RESULT_FILES))
        for expression in islice(expressions, _MOST_PLACES)
    }


def is_address(text: str) -> bool:
    """Whether a text is a link, a path or a data: URI, and nothing more."""
    return bool(whole_link(text) or inline_file(text) or re.fullmatch(r"/[^\s/]\S*", text))


def joined(expressions: Iterable[str]) -> str:
    """One expression that gives all that these do."""
    first, *others = dict.fromkeys(expressions)
    return f"[{', '.join([first, *others])}]" if others else first


def permissions(definition: Definition, links: Iterable[str]) -> dict[str, list[str]]:
    """What `files.paths` and `files.origins` lack for these links to be fetched."""
    found: dict[str, list[str]] = {"paths": [], "origins": []}
    for link in links:
        with contextlib.suppress(ValueError):
            url = addresses.parse_allowed_url(addresses.resolved(link, definition.base_url))
            if may_fetch(definition, str(url)):
                continue
            if (origin := addresses.origin_of(url)) in definition.origins:
                found["paths"].append(_pattern_for(definition, url))
            else:
                found["origins"].append(origin)
    return {key: list(dict.fromkeys(values)) for key, values in found.items() if values}


def is_too_wide(definition: Definition, pattern: str) -> bool:
    """Whether a pattern of `files.paths` names nothing but the root of the API, and so matches any of its calls."""
    root = httpx.URL(definition.base_url).path.split("/")
    named = [segment for segment in re.split(r"[/*]", pattern) if segment]
    return "*" in pattern and all(segment in root or _VERSION.fullmatch(segment) for segment in named)


def _pattern_for(definition: Definition, url: httpx.URL) -> str:
    """A link's path, with a wildcard for each part that seems to differ from file to file."""
    path = unquote(url.raw_path.decode().partition("?")[0])
    segments = []
    for segment in path.split("/"):
        name, colon, verb = segment.partition(":")
        varies = re.search(r"[\d.,]", name) and not _VERSION.fullmatch(name)
        segments.append(f"*{colon}{verb}" if varies else segment)
    pattern = re.sub(r"\*(/\*)+", "*", "/".join(segments))
    if not is_too_wide(definition, pattern):
        return pattern
    extension = re.search(r"\.\w+$", path)
    return pattern + extension[0] if extension else path


def _walk(value: Any, expression: str, words: tuple[str, ...], above: set[str], depth: int) -> Iterator[str | None]:
    """Yields an expression for each value that seems to be a file, and None for each other."""
    yield expression if isinstance(value, str) and _seems_a_file(value, {*words}, above) else None
    if depth >= _DEEPEST:
        return
    if isinstance(value, list):
        for child in value:
            yield from _walk(child, f"{expression}[]", words, above, depth + 1)
    elif isinstance(value, dict):
        for key, child in value.items():
            own = suggest.words_of(key[:100])
            if len(key) > 100 or {*own} & _NOT_FILES:
                yield None
            elif isinstance(child, str) and re.search("b64|base64", key, re.IGNORECASE) and _BASE64.match(child):
                yield _as_data_uri(expression, key, value)
            else:
                yield from _walk(child, f"{expression}.{suggest.step_to(key)}", own, above | {*words}, depth + 1)


def _seems_a_file(text: str, words: set[str], above: set[str]) -> bool:
    if not is_address(text):
        return False
    if text.startswith("/"):  # under any other key it is more likely a path on the provider's disk
        return bool(words & _URL_WORDS)
    if (url := whole_link(text)) is None:
        return True
    link = link_to(url, Links(), None)
    if content_type := mediatypes.of_name(link.name):
        return content_type != "text/html"
    return bool(link.name and (link.expires_at or words & _FILE_WORDS or not (words or above)))


def _as_data_uri(parent: str, key: str, table: dict[str, Any]) -> str:
    guess = next((it for start, it in _TYPES_BY_START.items() if table[key].startswith(start)), mediatypes.UNKNOWN)
    content_type = " || ".join([*(name for name in _TYPE_KEYS if isinstance(table.get(name), str)), f"'{guess}'"])
    step = suggest.step_to(key)
    return f"[{parent}][] | [?{step}].join('', ['data:', {content_type}, ';base64,', {step}])"
