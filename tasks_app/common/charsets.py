"""Bytes as text, in the charset that a Content-Type declares."""

import codecs

import httpx
import webencodings

# Of Python's codecs, those that are charsets. It also has escapes, IDNA and base64.
_FAMILIES = ("big5", "cp", "euc", "gb", "iso", "koi8", "mac", "shift", "utf-16", "utf-32")


def decoded(content: bytes | bytearray, content_type: str, errors: str = "replace") -> str:
    """Decodes as a browser does: by a byte-order mark, else the declared charset, else as UTF-8."""
    charset = _declared(content_type) if "charset" in content_type.lower() else webencodings.UTF8
    if charset.name.startswith("utf-32"):  # whose mark would be taken for that of UTF-16
        return content.decode(charset.name, errors).removeprefix("\ufeff")
    return str(webencodings.decode(content, charset, errors)[0])


def _declared(content_type: str) -> webencodings.Encoding:
    """Servers also use names that browsers lack, such as latin-1 and cp932."""
    label = httpx.Response(200, headers=[(b"content-type", content_type.encode())]).charset_encoding or ""
    if known := webencodings.lookup(label):
        return known
    try:
        codec = codecs.lookup(label)
    except (LookupError, ValueError):
        return webencodings.UTF8
    return webencodings.Encoding(codec.name, codec) if codec.name.startswith(_FAMILIES) else webencodings.UTF8
