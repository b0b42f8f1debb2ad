"""Fields that several of these forms have."""

from django import forms

from tasks_app.providers.definition import Definition

AS_CODE = {"class": "mono", "spellcheck": "false", "autocomplete": "off", "autocapitalize": "off"}
_KEY_FORMS = {
    "basic": "As user:password.",
    "oauth2": "The client secret.",
    "google": "The whole JSON key file of a service account.",
}


def code_field(
    label: str, help_text: str = "", example: str = "", *, rows: int = 0, required: bool = False, initial: str = ""
) -> forms.CharField:
    attributes = AS_CODE | ({"placeholder": example} if example else {})
    widget = forms.Textarea(attributes | {"rows": rows}) if rows else forms.TextInput(attributes)
    return forms.CharField(label=label, help_text=help_text, widget=widget, required=required, initial=initial)


def key_field(label: str = "Key", about: str = "", *, required: bool = False) -> forms.CharField:
    """A field for a secret, whose value is never rendered.

    When a form comes back with errors, htmx keeps the browser's own element.
    """
    widget = forms.PasswordInput({"autocomplete": "new-password", "hx-preserve": "true", "data-1p-ignore": True})
    help_text = f"{about} It is stored encrypted, and never shown again.".strip()
    return forms.CharField(label=label, help_text=help_text, widget=widget, required=required)


def about_key(definition: Definition) -> str:
    return _KEY_FORMS.get(definition.auth.kind, "")


def name_field() -> forms.CharField:
    return code_field("Name", "What programs call it. It cannot be changed later.", "acme", required=True)
