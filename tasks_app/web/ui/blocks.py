"""Panels, notices, buttons, fields and the other building blocks of a page."""

from typing import Any

from django import forms, template
from django.contrib.humanize.templatetags.humanize import intcomma
from django.forms.utils import flatatt
from django.utils.html import format_html

from tasks_app.web.ui.icons import icon as draw

register = template.Library()

_NOTICE_ICONS = {"good": "check-circle", "bad": "x-circle", "warn": "alert", "info": "info", "neutral": "info"}


def _attributes(named: dict[str, Any]) -> str:
    """Renders HTML attributes. `hx_post="/x"` becomes `hx-post="/x"`, since a tag's arguments cannot hold dashes."""
    return flatatt({name.replace("_", "-"): value for name, value in named.items() if value != ""})


def _html_if(value: object, html: str) -> str:
    return format_html(html, value) if value else ""


@register.simple_block_tag
def panel(content: str, title: str = "", note: str = "", flush: bool = False, **attributes: Any) -> str:
    """A white box with an optional heading. `flush` leaves out the padding, for a table or a list."""
    head = title and format_html('<div class="panel-head"><h2>{}</h2>{}</div>', title, _html_if(note, "<p>{}</p>"))
    body = content if flush else format_html('<div class="panel-body stack">{}</div>', content)
    return format_html('<section class="panel"{}>{}{}</section>', _attributes(attributes), head, body)


@register.simple_block_tag
def table(content: str, label: str, **attributes: Any) -> str:
    """A table that scrolls sideways on a narrow screen, by keyboard too."""
    return format_html(
        '<div class="table-wrap" tabindex="0" role="group" aria-label="{}"><table class="table"{}>{}</table></div>',
        label,
        _attributes(attributes),
        content,
    )


@register.simple_block_tag
def notice(content: str, tone: str = "info", dismissible: bool = False) -> str:
    dismiss = format_html('<button type="button" class="copy" data-dismiss aria-label="Dismiss">{}</button>', draw("x"))
    return format_html(
        '<div class="notice {}">{}<div class="grow">{}</div>{}</div>',
        tone,
        draw(_NOTICE_ICONS[tone]),
        content,
        dismiss if dismissible else "",
    )


@register.simple_block_tag
def empty_state(content: str, title: str, icon: str = "inbox") -> str:
    return format_html('<div class="empty">{}<p class="empty-title">{}</p>{}</div>', draw(icon), title, content)


@register.simple_block_tag
def dialog(content: str, name: str, title: str, wide: bool = False, show: bool = False) -> str:
    """A dialog, opened by a button with `data-open="NAME"`, or at once with `show`."""
    return format_html(
        '<dialog id="{0}" aria-labelledby="{0}-title"{1}>'
        '<div class="stack"><h2 id="{0}-title">{2}</h2>{3}</div></dialog>',
        name,
        _attributes({"class": "wide" if wide else "", "data_show": bool(show)}),
        title,
        content,
    )


@register.simple_tag
def stat(label: str, value: object, href: str = "", note: str = "", tone: str = "") -> str:
    """A labelled figure, which is a link if it has `href`."""
    return format_html(
        '<{0} class="stat {1}"{2}><span class="stat-label">{3}</span><span class="stat-value">{4}</span>{5}</{0}>',
        "a" if href else "div",
        tone,
        _attributes({"href": href}),
        label,
        intcomma(value) if isinstance(value, int) else value,
        _html_if(note, '<span class="sub">{}</span>'),
    )


@register.simple_tag
def button(label: str, kind: str = "", icon: str = "", refused: str = "", confirm: str = "", **attributes: Any) -> str:
    """A button. `refused` disables it and is shown beside it. `confirm` is asked before its form is submitted."""
    if refused:
        return format_html(
            '<span class="refused"><button type="button" class="button {}" disabled>{}{}</button>'
            '<span class="reason">{}</span></span>',
            kind,
            draw(icon),
            label,
            refused,
        )
    named = _attributes({"data_confirm": confirm, **attributes})
    return format_html('<button class="button {}"{}>{}{}</button>', kind, named, draw(icon), label)


@register.inclusion_tag("ui/field.html")
def field(bound: forms.BoundField) -> dict[str, Any]:
    return {"field": bound}


@register.inclusion_tag("ui/form_errors.html")
def form_errors(form: forms.BaseForm) -> dict[str, Any]:
    return {"form": form}
