"""The JMESPath that definitions are written in: the standard's functions, and six of our own."""

import math
from typing import Any
from urllib.parse import quote

from jmespath import Options, functions

from tasks_app.common.addresses import ONE_LINK, BadAddress, parse_url
from tasks_app.common.jsontext import is_number, parse_or, texts_in


class Functions(functions.Functions):
    @functions.signature({"types": ["string"]}, {"types": ["string"]})
    def _func_split(self, text: str, separator: str) -> list[str]:
        return text.split(separator)

    @functions.signature({"types": ["string"]})
    def _func_url_encode(self, text: str) -> str:
        return quote(text, safe="", errors="backslashreplace")

    @functions.signature({"types": ["string", "null"]})
    def _func_from_json(self, text: str | None) -> Any:
        return parse_or(text or "", None)

    @functions.signature({"types": []})
    def _func_strings(self, value: Any) -> list[str]:
        return list(texts_in(value))

    @functions.signature({"types": ["array"]})
    def _func_product(self, factors: list[Any]) -> float | None:
        return math.prod(factors) if all(map(is_number, factors)) else None

    @functions.signature({"types": ["string"]})
    def _func_host(self, text: str) -> str:
        """The host of a text that is one link and nothing more, or else ""."""
        try:
            return parse_url(text).host if ONE_LINK.fullmatch(text) else ""
        except BadAddress:
            return ""


OPTIONS = Options(custom_functions=Functions())
