"""Keeps a secret out of the evidence when a provider echoes it."""

import base64
import html
import json
import re
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "[secret]"
# Anything shorter turns up by chance inside ids and base64, so it is masked only where it stands alone.
DISTINCTIVE_LENGTH = 8


class Mask:
    """Finds and replaces secrets, as they are and in the encodings in which a provider may echo them."""

    def __init__(self, *secrets: str) -> None:
        self._forms = sorted({form for secret in secrets if secret for form in _forms(secret)}, key=len, reverse=True)

    def found_in(self, text: str) -> bool:
        return any(form in text for form in self._forms)

    def text(self, text: str, *, even_short: bool = True) -> str:
        """Masks text. Without `even_short`, secrets under DISTINCTIVE_LENGTH are left, as in ids and keys."""
        for form in self._forms:
            if len(form) >= DISTINCTIVE_LENGTH:
                text = text.replace(form, MASK)
            elif even_short and form in text:
                text = re.sub(rf"(?<![\w+/-]){re.escape(form)}(?![\w+/-])", MASK, text)
        return text

    def value(self, value: Any) -> Any:
        """Masks every key and string of a JSON value."""
        if isinstance(value, dict):
            return {self.text(key, even_short=False): self.value(child) for key, child in value.items()}
        if isinstance(value, list):
            return [self.value(child) for child in value]
        return self.text(value) if isinstance(value, str) else value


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
