"""Pressing a button on a page that was loaded earlier, as a browser would."""

import html
import re


def press(client, page, label, nth=0):
    """Posts the form of the nth button whose text begins with `label`, with its hidden fields, and follows on."""
    found = []
    for opening, body in re.findall(r"<form([^>]*)>(.*?)</form>", page.text, re.DOTALL):
        for button, text in re.findall(r"<button([^>]*)>(.*?)</button>", body, re.DOTALL):
            if re.sub(r"<[^>]+>", "", text).strip().startswith(label):
                fields = map(_attributes, [*re.findall(r'<input type="hidden"[^>]*>', body), button])
                data = {field["name"]: field.get("value", "") for field in fields if "name" in field}
                found.append((_attributes(opening)["action"], data))
    return client.post(*found[nth], follow=True)


def _attributes(tag):
    return {name: html.unescape(value) for name, value in re.findall(r'([\w-]+)="([^"]*)"', tag)}
