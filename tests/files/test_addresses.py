"""Which addresses may be asked for a file. These are pure functions, and nothing is called."""

import pytest

from tasks_app.common.addresses import is_public
from tasks_app.providers.definition import Definition
from tasks_app.providers.files import Access, may_fetch

DEFINITION = Definition.parse(
    {
        "base_url": "https://api.example.com/v1",
        "read": {"url": "/{id}", "status": "body.status"},
        "files": {"paths": ["/v1/files/*/content"], "origins": ["http://10.0.0.7:9000"]},
    }
)


@pytest.mark.parametrize(
    ("link", "access"),
    [
        ("https://api.example.com/v1/files/f-1/content?alt=media", Access.WITH_KEY),
        ("https://API.example.com:443/v1/files/f%201/content", Access.WITH_KEY),
        ("http://10.0.0.7:9000/bucket/kite.mp4", Access.WITHOUT_KEY),
        ("https://cdn.example.com/v1/files/f-1/content", Access.IF_PUBLIC),
        ("https://api.example.com/v1/account?/v1/files/f-1/content", None),
        ("https://api.example.com/v1/files/../account/content", None),
        ("https://api.example.com/v1/files/%2e%2e/account/content", None),
        ("https://api.example.com/v1/files/%252e%252e%252faccount/content", None),
        ("https://api.example.com/v1/files/..;/account/content", None),
        ("https://api.example.com/v1/files/..%5caccount/content", None),
        ("https://api.example.com/v1/files/f-1%3F/content", None),
        ("http://api.example.com/v1/files/f-1/content", None),
        ("https://api.example.com.:8443/admin", None),
        ("http://10.0.0.7:9001/", None),
        ("http://files.localhost/kite.mp4", None),
        ("http://[::ffff:10.0.0.8]/", None),
        ("ftp://cdn.example.com/kite.mp4", None),
    ],
)
def test_a_link_gets_only_the_access_that_the_definition_gives_it(link, access):
    assert may_fetch(DEFINITION, link) is access


@pytest.mark.parametrize(
    "address",
    [
        *("0.0.0.0", "10.1.2.3", "100.64.0.1", "127.0.0.2", "168.63.129.16", "169.254.0.1", "192.168.0.1", "224.0.0.1"),
        *(
            "::",
            "::1",
            "::10.0.0.1",
            "::ffff:127.0.0.1",
            "64:ff9b::a00:1",
            "2002:a00:1::",
            "fd00::1",
            "fec0::1",
            "fe80::1%1",
        ),
    ],
)
def test_an_address_of_some_network_of_ours_is_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822"])
def test_one_on_the_internet_is(address):
    assert is_public(address)
