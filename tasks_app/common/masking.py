"""Keeps a secret out of the evidence when a provider echoes it, and Longwatch's own out of its records."""

import base64
import html
import json
import re
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "[secret]"
# Anything shorter turns up by chance inside ids and base64, so it is masked only where it stands alone.
DISTINCTIVE_LENGTH = 8
_NEVER_ESCAPED = re.compile(r"([A-Za-z0-9._-]+)")
_BACKSLASH = r"(?:\\|%5c)"
# A token, and the secret part of a callback's address, of a shared link and of a link that the gateway has signed.
_OWN_SECRET = re.compile(r"lwt_[\w-]{20,}|(?:(?<=/hooks/)|(?<=/shared/)|(?<=/-/files/))[\w.:%-]{20,}", re.ASCII)


def without_own_secrets(text: str) -> str:
    return _OWN_SECRET.sub(MASK, text)


class Mask:
    """Finds and replaces secrets, as they are and in the encodings in which a provider may echo them."""

    def __init__(self, *secrets: str) -> None:
        self._forms = sorted({form for secret in secrets if secret for form in _forms(secret)}, key=len, reverse=True)
        self._escaped = [
            _Escaped(secret)
            for secret in sorted(secrets, key=len, reverse=True)
            if len(secret) >= DISTINCTIVE_LENGTH and not _NEVER_ESCAPED.fullmatch(secret)
        ]

    def found_in(self, text: str) -> bool:
        return any(form in text for form in self._forms) or any(it.found_in(text) for it in self._escaped)

    def text(self, text: str, *, even_short: bool = True) -> str:
        """Masks text. Without `even_short`, secrets under DISTINCTIVE_LENGTH are left, as in ids and keys."""
        for form in self._forms:
            if len(form) >= DISTINCTIVE_LENGTH:
                text = text.replace(form, MASK)
            elif even_short and form in text:
                text = re.sub(rf"(?<![\w+/-]){re.escape(form)}(?![\w+/-])", MASK, text)
        for escaped in self._escaped:
            if escaped.found_in(text):
                text = escaped.pattern.sub(MASK, text)
        return text

    def value(self, value: Any) -> Any:
        """Masks every key and string of a JSON value."""
        if isinstance(value, dict):
            return {self.text(key, even_short=False): self.value(child) for key, child in value.items()}
        if isinstance(value, list):
            return [self.value(child) for child in value]
        return self.text(value) if isinstance(value, str) else value


class _Escaped:
    """A secret however its signs are escaped: encoders differ, and an echoed body is escaped twice."""

    def __init__(self, secret: str) -> None:
        self._pieces = _NEVER_ESCAPED.split(secret)  # signs and plain runs, by turns
        self._longest_run = max(self._pieces[1::2], key=len, default="")

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        pieces = enumerate(self._pieces)
        return re.compile("".join(re.escape(it) if at % 2 else "".join(map(_spellings, it)) for at, it in pieces))

    def found_in(self, text: str) -> bool:
        return self._longest_run in text and self.pattern.search(text) is not None  # the first is far quicker


def _spellings(sign: str) -> str:
    """A pattern for one character: as it is, or escaped for JSON, a URL or HTML."""
    in_url = "".join(f"%(?:25)?{byte:02x}" for byte in sign.encode(errors="replace"))
    code_units = sign.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    in_json = "".join(f"{_BACKSLASH}{{1,4}}u{unit}" for unit in code_units)
    in_html = rf"&#0*{ord(sign)};|&#x0*{ord(sign):x};|{re.escape(html.escape(sign))}"
    itself = "[ +]" if sign == " " else re.escape(sign)
    return rf"(?i:{in_json}|{in_html}|{_BACKSLASH}{{0,7}}(?:{in_url}|{itself}))"


mask_of = lru_cache(maxsize=256)(Mask)


def _forms(secret: str) -> set[str]:
    in_json = json.dumps(secret)[1:-1]
    return {
        secret,
        in_json,
        in_json.replace("/", "\\/"),
        quote(secret),
        quote(secret, safe=""),
        quote_plus(secret),
        html.escape(secret),
        base64.b64encode(secret.encode()).decode(),
    }
