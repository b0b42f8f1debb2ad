"""The `user` and `token` commands."""

import sys
from collections.abc import Iterable
from typing import Any

import click

from dashboard.commands.startup import open_installation
from tasks_app.rules.roles import COMMAND_LINE, STAFF_ROLES, Role


def _role_option(roles: Iterable[Role]) -> Any:
    names = click.Choice([role.value for role in roles], case_sensitive=False)
    return click.option("--role", required=True, type=names, help="What it may do.")


def _not_blank(context: click.Context, option: click.Parameter, value: str | tuple[str, ...] | None) -> Any:
    """Refuses an empty value, as a script's unset variable gives, which would otherwise mean no limit."""
    if value is not None and not all(text.strip(" ,") for text in ([value] if isinstance(value, str) else value)):
        raise click.BadParameter("is empty")
    return value


_providers_option = click.option(
    "--provider",
    "providers",
    multiple=True,
    callback=_not_blank,
    help="A provider that it may use. Repeat it for several. By default it may use all.",
)
_budget_option = click.option(
    "--budget", callback=_not_blank, help="The most that it may spend, such as 5/day or 100/month."
)


@click.group()
def user() -> None:
    """Add and list people, and reset passwords."""


@user.command("create")
@click.argument("name")
@_role_option(STAFF_ROLES)
def create_user(name: str, role: str) -> None:
    """Add a person. Asks for the password, or reads it from standard input."""
    open_installation()
    from tasks_app.accounts import users

    person = users.create_user(COMMAND_LINE, name, role, _read_password())
    click.echo(f"Added {person.username} as {role}.")


@user.command()
@click.argument("name")
def reset_password(name: str) -> None:
    """Set a new password.

    Asks for it, or reads it from standard input. Ends the person's sessions, and lifts any lock-out.
    """
    open_installation()
    from tasks_app.accounts import users

    person = users.user_named(name)
    users.require_a_password_account(person)
    users.set_password(COMMAND_LINE, person, _read_password())
    inactive = "" if person.is_active else " The account is deactivated: an admin can reactivate it at /users/."
    click.echo(f"Set the password of {person.username}.{inactive}")


@user.command("list")
def list_users() -> None:
    """Print each person's name and role."""
    open_installation()
    from tasks_app.models import User

    for person in User.objects.order_by("username"):
        role = "none" if person.sso_lacks_group else person.role
        click.echo(f"{person.username}\t{role}\t{'active' if person.is_active else 'deactivated'}")


def _read_password() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True))
    try:
        return sys.stdin.buffer.readline().decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise click.ClickException("The password on standard input is not UTF-8.") from None


@click.group()
def token() -> None:
    """Create, list, limit, replace and revoke API tokens."""


@token.command("create")
@click.argument("name")
@_role_option(Role)
@click.option("--days", default=0, help="Days until it expires. By default it never does.")
@_providers_option
@_budget_option
def create_token(name: str, role: str, days: int, providers: tuple[str, ...], budget: str | None) -> None:
    """Make a token, and print it as the last line."""
    open_installation()
    from tasks_app.accounts import tokens

    _, secret = tokens.create_token(COMMAND_LINE, name, role, days, providers=providers, budget=budget or "")
    _show(secret)


@token.command()
@click.argument("name")
@_providers_option
@_budget_option
@click.option("--all-providers", is_flag=True, help="Let it use every provider.")
@click.option("--no-budget", is_flag=True, help="Take its budget away.")
def limit(name: str, providers: tuple[str, ...], budget: str | None, all_providers: bool, no_budget: bool) -> None:
    """Change a token's providers or its budget. What is not named stays."""
    if (providers and all_providers) or (budget and no_budget):
        raise click.UsageError("A limit cannot be both set and taken away.")
    open_installation()
    from tasks_app.accounts import tokens
    from tasks_app.health import budget_use
    from tasks_app.models import clock
    from tasks_app.rules.healthwords import sentence

    found = tokens.token_named(name)
    names = () if all_providers else providers or found.providers
    tokens.change_limits(COMMAND_LINE, found, names, "" if no_budget else budget or found.budget)
    click.echo(f"{found.name}: {tokens.limits_in_words(found)}")
    if (use := budget_use.of_token(found, clock.now())) and use.trouble:
        click.echo(f"It has used {use.usage}. {sentence(use.trouble)}")


@token.command()
@click.argument("name")
@click.option(
    "--days", type=int, help="Days until it expires; 0 for never. By default, as many as the last secret had."
)
def replace(name: str, days: int | None) -> None:
    """Give a token a new secret. Prints it as the last line. A client keeps its tasks."""
    open_installation()
    from tasks_app.accounts import tokens

    _show(tokens.replace_secret(COMMAND_LINE, tokens.token_named(name), days))


@token.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Stop a token from working."""
    open_installation()
    from tasks_app.accounts import tokens

    found = tokens.token_named(name)
    tokens.revoke(COMMAND_LINE, found)
    click.echo(f"Revoked {found.name}.")
    for webhook in found.webhooks.order_by("name"):
        click.echo(f"Its webhook {webhook.name} gets no more events.")


@token.command("list")
def list_tokens() -> None:
    """Print each token's name, role and state."""
    open_installation()
    from tasks_app.models import Token

    for each in Token.objects.order_by("folded_name"):
        why_unusable = "revoked" if each.revoked_at else "expired"
        state = "active" if each.usable else why_unusable
        click.echo(f"{each.name}\t{each.role}\t{state}")


def _show(secret: str) -> None:
    click.echo("This token is shown only once:", err=True)
    click.echo(secret)
