from datetime import UTC, datetime, timedelta

import pytest

from tasks_app.providers.definition import Links
from tasks_app.providers.links import links_in

HOST = "https://files.example.com"
RECEIVED = datetime(2030, 1, 1, tzinfo=UTC)
AN_HOUR_ON = RECEIVED + timedelta(hours=1)


@pytest.mark.parametrize(
    ("result", "kinds"),
    [
        ([f"{HOST}/a.PNG", f"{HOST}/a.mp4?v=.png", f"{HOST}/a.flac", f"{HOST}/a.zip"], ["image", "video", "audio", ""]),
        ({"video": {"url": f"{HOST}/1"}, "audio_url": f"{HOST}/2", "page": f"{HOST}/3"}, ["video", "audio", ""]),
        ({"type": "video", "url": f"{HOST}/1", "cover": f"{HOST}/2.webp"}, ["video", "image"]),
        ({"url": f"{HOST}/view?filename=a.png"}, ["image"]),
        ([f"{HOST}/a.png", f"{HOST}/a.png"], ["image"]),
        (["javascript:alert(1)", "data:image/png;base64,AA", "file:///a.png", "//a.example/a.png", "gs://a/a.png"], []),
        (["https://user:word@files.example.com/a.png", "https://", f"see {HOST}/a.png", f"{HOST}/\0.png"], []),
    ],
)
def test_what_each_link_is(result, kinds):
    assert [link.kind for link in links_in(result, Links(), RECEIVED)] == kinds


@pytest.mark.parametrize(
    ("query", "beside"),
    [
        ("", 1893459600),
        ("", 1893459600000),
        ("", "1893459600"),
        ("", "2030-01-01T02:00:00+01:00"),
        ("?X-Amz-Date=20300101T000000Z&X-Amz-Expires=3600", None),
        ("?x-goog-date=20300101T003000Z&x-goog-expires=1800", "soon"),
        ("?se=2030-01-01T01%3A00%3A00Z&sig=abc", 0),
        ("?Expires=1893459600&Signature=abc", 10**30),
    ],
)
def test_an_expiry_that_the_provider_gives_beats_the_lifetime(query, beside):
    result = {"until": beside, "files": [{"url": f"{HOST}/a.png{query}"}]}
    (link,) = links_in(result, Links(expires_key="until", lifetime=60), RECEIVED)
    assert (link.expires_at, link.estimated) == (AN_HOUR_ON, False)


def test_otherwise_the_lifetime_counts_from_when_the_link_came():
    (link,) = links_in(f"{HOST}/a.png", Links(lifetime=3600), RECEIVED)
    assert (link.expires_at, link.estimated) == (AN_HOUR_ON, True)
    assert links_in(f"{HOST}/a.png", Links(), RECEIVED)[0].expires_at is None
