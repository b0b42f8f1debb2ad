"""A provider chooses a file's name, and must not choose its place."""

import pytest

from longwatch_client.saving import safe_name


@pytest.mark.parametrize(
    ("given", "safe"),
    [
        ("风筝 2.mp4", "风筝 2.mp4"),
        ("../../.bashrc", "_.._.bashrc"),
        ("C:\\out\\kite.png", "C__out_kite.png"),
        ("..", "file"),
        ("-rf", "rf"),
        ("NUL.txt", "_NUL.txt"),
        ("kite\u202egnp.exe\x1b\0", "kitegnp.exe"),
        ("风" * 200 + ".mp4", "风" * 60 + ".mp4"),
    ],
)
def test_a_name_is_made_plain(given, safe):
    assert safe_name(given) == safe
