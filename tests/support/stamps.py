"""Sending a form as a browser would, with the stamp that its page gave it."""

import re


def stamp_beside(page, button):
    """The stamp of the form that has this text, such as its button's label."""
    [form] = [form for form in re.findall(r"<form.*?</form>", page.text, re.S) if button in form]
    return {"stamp": re.search(r'name="stamp" value="([^"]*)"', form)[1]}
