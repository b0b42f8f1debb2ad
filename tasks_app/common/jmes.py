"""The JMESPath that definitions are written in: the standard's functions, and two for working with URLs."""

from urllib.parse import quote

from jmespath import Options, functions


class Functions(functions.Functions):
    @functions.signature({"types": ["string"]}, {"types": ["string"]})
    def _func_split(self, text: str, separator: str) -> list[str]:
        return text.split(separator)

    @functions.signature({"types": ["string"]})
    def _func_url_encode(self, text: str) -> str:
        return quote(text, safe="", errors="backslashreplace")


OPTIONS = Options(custom_functions=Functions())
