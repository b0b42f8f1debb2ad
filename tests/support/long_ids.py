"""An id of the greatest length, which no database can compress: a signed URL."""

import base64
import random
from urllib.parse import quote

from tasks_app.common.limits import MAX_ID_LENGTH
from tests.support.caller import DEFINITION

OPERATION = "3f9c1a7e-52d4-4b0e-9a61-7c0de5b8f214"


def signed_url(origin, operation=OPERATION, length=MAX_ID_LENGTH):
    start = f"{origin}/subscriptions/0b1f6471/locations/westus2/operations/{operation}?api-version=2024-07-01&sig="
    signature = quote(base64.b64encode(random.Random(operation).randbytes(length)), safe="")
    return (start + signature)[: length - 3].rsplit("%", 1)[0].ljust(length - 3, "A") + "%3D"


def define_with_urls_as_ids(caller, profile=None, **keys):
    read = {key: value for key, value in DEFINITION["read"].items() if key != "url"}
    return caller.define(profile, read=read | {"url_from": "id"}, **keys)


def play(caller, url, *answers):
    caller.script.on(f"GET {url.removeprefix(caller.script.url)}", *answers)
