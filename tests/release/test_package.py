"""What the package says of itself. try_wheel.py installs it."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import click
from click.testing import CliRunner
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dashboard.cli import main

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
SOURCE = [path for package in ("dashboard", "tasks_app") for path in (ROOT / package).rglob("*.py")]
REQUIRED = {
    canonicalize_name(requirement.name): requirement
    for requirement in map(Requirement, PROJECT["dependencies"] + EXTRAS["postgres"] + EXTRAS["s3"] + EXTRAS["sso"])
}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def test_every_import_is_a_declared_dependency():
    imported = {name for path in SOURCE for name in imported_by(path)}
    providers = packages_distributions()
    others = imported - sys.stdlib_module_names - {"dashboard", "tasks_app", "pydantic_core"}  # which pydantic pins
    assert [name for name in others if not REQUIRED.keys() & map(canonicalize_name, providers[name])] == []


def test_no_version_is_allowed_that_is_older_than_the_tested_one():
    pins = (line.split("==") for line in (ROOT / "constraints.txt").read_text().split())
    pinned = {canonicalize_name(name): version for name, version in pins}
    for name, requirement in REQUIRED.items():
        assert pinned[name] in requirement.specifier
        assert ">=" + ".".join(pinned[name].split(".")[:2]) in map(str, requirement.specifier), name


INTERNALS_USED = {
    "aiohttp": "which errors make it send a request again, and how its connector opens a connection",
    "apprise": "its debug lines, and how it opens sockets",
    "django": "a model's state, and the migration executor",
    "django-axes": "its tables",
    "django-ninja": "its operations and its OpenAPI schema",
    "django-q2": "its sentinel and its broker's table",
    "httpx": "a transport without a client, and its raw stream",
    "httpx-aiohttp": "how it passes on a request, its timeouts and its errors",
    "jmespath": "its syntax tree, its interpreter and its table of functions",
    "mozilla-django-oidc": "what its views read of their settings, and keep in the session",
    "urllib3": "the function by which it connects",
}


def test_a_library_whose_internals_are_used_is_held_to_the_tested_minor_version():
    for name in INTERNALS_USED:
        bounds = {bound.operator: bound.version for bound in REQUIRED[name].specifier}
        major, minor = bounds[">="].split(".")
        assert bounds["<"] == f"{major}.{int(minor) + 1}", name


def test_the_manual_lists_every_setting():
    used = {name for path in SOURCE for name in re.findall(r'"(LONGWATCH_\w+)"', path.read_text())}
    assert used == set(re.findall(r"`(LONGWATCH_\w+)", (ROOT / "docs/deployment.md").read_text()))


def test_the_changelog_starts_with_this_version():
    assert re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1] == PROJECT["version"]


def commands(command=main, *words):
    yield " ".join(words), command
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, *words, name)


def test_each_command_has_whole_help_and_is_in_the_manual():
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    for words, command in commands():
        shown = CliRunner().invoke(main, [*words.split(), "--help"], terminal_width=78)
        assert shown.exit_code == 0 and "..." not in shown.output.partition("Commands:")[2], shown.output
        assert all(option.help for option in command.params if isinstance(option, click.Option)), words
        assert f"longwatch {words}" in manual
