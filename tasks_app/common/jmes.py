"""The JMESPath that definitions are written in: the standard's functions, and three of our own."""

from typing import Any
from urllib.parse import quote

from jmespath import Options, functions

from tasks_app.common.jsontext import parse_or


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


OPTIONS = Options(custom_functions=Functions())
