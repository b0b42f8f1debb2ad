"""user and token."""

import sys

import click
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError

from dashboard.commands.startup import open_installation
from tasks_app.rules.roles import COMMAND_LINE, STAFF_ROLES, Role
from tasks_app.rules.text import typed


@click.group()
def user() -> None:
    """People who log in."""


@user.command("create")
@click.argument("name")
@click.option("--role", required=True, type=click.Choice([role.value for role in STAFF_ROLES], case_sensitive=False))
def create_user(name: str, role: str) -> None:
    """Add a person. Asks for the password, or reads it from standard input."""
    open_installation()
    from tasks_app.models import AuditEntry, User

    person = User(username=typed("name", name, 150), role=role)
    password = _read_password()
    try:
        person.full_clean(exclude=["password"])
        validate_password(password, person)
    except ValidationError as error:
        raise click.ClickException(" ".join(error.messages)) from None
    person.set_password(password)
    person.save()
    AuditEntry.record(COMMAND_LINE, "user.created", person.username, role)
    click.echo(f"Added {person.username} as {role}.")


def _read_password() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True))
    return sys.stdin.buffer.readline().decode("utf-8-sig", errors="replace").rstrip("\r\n")


@click.group()
def token() -> None:
    """Tokens for the API."""


@token.command("create")
@click.argument("name")
@click.option("--role", required=True, type=click.Choice([role.value for role in Role], case_sensitive=False))
def create_token(name: str, role: str) -> None:
    """Make a token, and print it as the last line."""
    open_installation()
    from tasks_app.models import AuditEntry, Token

    made = Token(name=typed("name", name, 100), role=role)
    if not made.name or Token.objects.filter(name=made.name).exists():
        raise click.ClickException("A token needs a name that no other token has.")
    secret = made.new_secret()
    made.save()
    AuditEntry.record(COMMAND_LINE, "token.created", made.name, role)
    click.echo("This token is shown only once:", err=True)
    click.echo(secret)
