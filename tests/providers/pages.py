"""Someone at a provider's pages. No answer that they get may hold a key."""

import html
import re

from django.test import Client

from tasks_app.models import Provider, User
from tasks_app.providers.account import definition_of
from tasks_app.web.providers.draft import initial_values
from tests.support.caller import SECRET

NEW_KEY = "sk-new-4f8a1c77e2"


class Person:
    def __init__(self, role):
        self.client = Client(headers={"HX-Request": "true"})
        self.client.force_login(User.objects.create(username=role, role=role))

    def get(self, path):
        response = self.client.get(path)
        assert response.status_code == 200
        return html.unescape(response.text)

    def post(self, path, expect=200, **data):
        response = self.client.post(path, data)
        assert response.status_code == expect, response.text
        assert SECRET not in response.text
        assert NEW_KEY not in response.text
        return html.unescape(response.text)

    def edit(self, expect=200, **fields):
        untouched = initial_values(definition_of(acme())) | {"based_on": acme().version, "secret": ""}
        return self.post("/providers/acme/edit/", expect, **untouched | fields)


def acme():
    return Provider.objects.get(name="acme")


def value_of(name, page):
    return re.search(f'name="{name}" value="(.*?)"', page)[1]
