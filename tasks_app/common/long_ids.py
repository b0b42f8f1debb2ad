"""How to show and log a provider's id, which may be a signed URL of several thousand characters."""

import re

LONGEST_SHOWN = 80
_LONGEST_PLAIN_VALUE = 40  # a UUID is shorter, and most signatures and certificates are longer
_SIGNING_NAME = re.compile(r"sig|token|key|secret|credential|auth|hmac|password|access|^(code|sk?[ot]id|s|h)$", re.I)
_PARAMETER = re.compile(r"(?<=[?&#;])([^?&#;=]*=)?([^&#;]*)")
_ID_LIKE = re.compile(r"(?=.*\d).{6,}")
_LONG_WORD = re.compile(rf"\S{{{2 * LONGEST_SHOWN},}}")


def without_signature(provider_task_id: str) -> str:
    """Leaves out the values in a URL's query that may grant access. Any other id is returned as it is."""

    def unsigned(parameter: re.Match[str]) -> str:
        name, value = parameter[1] or "", parameter[2]
        return f"{name}…" if _may_be_a_signature(name.rstrip("="), value) else parameter[0]

    path, mark, query = provider_task_id.partition("?")
    return path + _PARAMETER.sub(unsigned, mark + query)


def shortened(provider_task_id: str) -> str:
    """Cuts a long id down to what tells it from others. Of a URL, that is the job's own part of the path or query."""
    if len(provider_task_id) <= LONGEST_SHOWN:
        return provider_task_id
    path, mark, query = provider_task_id.partition("?")
    if "/" not in path:
        return _ends_of(provider_task_id)
    segments = re.sub(r"^\w+://[^/]*", "", path).strip("/").split("/")
    own = [place for place, segment in enumerate(segments) if _ID_LIKE.match(segment)]
    if named := _id_in_query(mark + query):
        return _ends_of(f"…/{segments[-1]}?{named}…")
    tail = "/".join(segments[own[-1] :] if own else segments)
    return _ends_of(f"…/{tail}{'?…' if mark else ''}")


def with_ids_shortened(text: str) -> str:
    """Shortens the long ids in a sentence."""
    return _LONG_WORD.sub(lambda word: shortened(word[0]), str(text))


def _id_in_query(query: str) -> str:
    for name, value in _PARAMETER.findall(query):
        if name.lower().endswith("id=") and value and not _may_be_a_signature(name.rstrip("="), value):
            return f"{name}{value}"
    return ""


def _may_be_a_signature(name: str, value: str) -> bool:
    return len(value) > _LONGEST_PLAIN_VALUE or bool(_SIGNING_NAME.search(name))


def _ends_of(text: str) -> str:
    half = LONGEST_SHOWN // 2
    return text if len(text) <= LONGEST_SHOWN else f"{text[:half]}…{text[1 - half :]}"
