"""The forms for people and tokens. They only read the values, which `accounts` checks."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.conf import settings

from tasks_app.accounts.tokens import LONGEST_LIFE
from tasks_app.models import Provider
from tasks_app.rules.roles import STAFF_ROLES, Role

_POWERS = {
    Role.CLIENT: "A program, which submits tasks and sees only its own",
    Role.SUPPORT: "Looks tasks up and rechecks them, but sees no input or whole reply",
    Role.OPERATOR: "Also sees inputs, and submits, retries, resubmits and cancels",
    Role.ADMIN: "Also abandons tasks, and changes settings, users and tokens",
}


def _role_field(roles: Iterable[Role]) -> forms.ChoiceField:
    choices = [(role.value, _POWERS[role]) for role in roles]
    return forms.ChoiceField(choices=choices, initial=choices[0][0], widget=forms.RadioSelect)


def _name_field(help_text: str) -> forms.CharField:
    return forms.CharField(help_text=help_text, widget=forms.TextInput({"autocomplete": "off", "spellcheck": "false"}))


def _password_field(label: str, autocomplete: str = "new-password", help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, strip=False, help_text=help_text, widget=widget)


def _days_field() -> forms.IntegerField:
    help_text = "Leave it empty for a token that never expires."
    return forms.IntegerField(
        label="Days until it expires", required=False, min_value=0, max_value=LONGEST_LIFE, help_text=help_text
    )


class RoleForm(forms.Form):
    role = _role_field(STAFF_ROLES)


class PasswordForm(forms.Form):
    password = _password_field("New password", help_text="At least 8 characters, and not a common one.")
    again = _password_field("The same again")

    def clean_again(self) -> Any:
        if self.cleaned_data["again"] != self.data.get("password"):
            raise forms.ValidationError("The two passwords differ.")
        return self.cleaned_data["again"]


class OwnPasswordForm(PasswordForm):
    current = _password_field("Current password", "current-password")


class NewUserForm(RoleForm, PasswordForm):
    name = _name_field("Letters, digits and @ . + - _. Letter case does not matter.")


class TokenLimitsForm(forms.Form):
    providers = forms.MultipleChoiceField(
        label="Only at these providers",
        required=False,
        help_text="With none ticked, it may use every provider, and any that is added later.",
        widget=forms.CheckboxSelectMultiple({"class": "choices"}),
    )
    budget = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "no limit", "autocomplete": "off"}))

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # One that is archived or deleted stays on offer, so that saving the form does not lift the token's limit.
        names = {*Provider.objects.filter(archived_at=None).values_list("name", flat=True)}
        names.update(self.initial.get("providers", ()))
        self.fields["providers"].choices = [(name, name) for name in sorted(names)]  # type: ignore[attr-defined]
        self.fields["budget"].help_text = (
            f"In {settings.CURRENCY}, such as 5/day or 100/month. A task that would pass it is refused,"
            " and so is one that has no price."
        )

    @property
    def has_limits(self) -> bool:
        return bool(self["providers"].value() or self["budget"].value())


class NewTokenForm(TokenLimitsForm):
    name = _name_field("What will use it, such as “shop backend”. The record shows this name.")
    role = _role_field(Role)
    days = _days_field()


class ReplaceSecretForm(forms.Form):
    days = _days_field()
