"""The pages for people's accounts."""

from typing import cast

from django.contrib import messages
from django.contrib.auth import authenticate, update_session_auth_hash
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from tasks_app.accounts import lockouts, tokens, users
from tasks_app.common.errors import Invalid
from tasks_app.models import User
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.access.forms import NewUserForm, OwnPasswordForm, PasswordForm, RoleForm
from tasks_app.web.guard import requires
from tasks_app.web.problems import refusal_as_message, shown_on, shown_with_what_is_saved, stamp_to_show, status_of
from tasks_app.web.stamps import stamp_in


@requires(Role.ADMIN)
def listing(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = NewUserForm(request.POST or None)
    if form.is_valid():
        with shown_on(form):
            typed = form.cleaned_data
            person = users.create_user(actor, typed["name"], typed["role"], typed["password"])
            messages.success(request, f"Added {person.username} as {person.role}.")
            return redirect("users")
    context = {
        "form": form,
        "people": User.objects.order_by("-is_active", "username"),
        "locked_out": {lockout.name for lockout in lockouts.in_force()},
    }
    return render(request, "access/users.html", context, status=422 if form.errors else 200)


@requires(Role.ADMIN)
def detail(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    person, asked = get_object_or_404(User, pk=pk), request.POST.get("do")
    role_form = RoleForm(request.POST if asked == "role" else None, initial={"role": person.role})
    password_form = PasswordForm(request.POST if asked == "password" else None)
    if asked in ("deactivate", "reactivate", "unlock"):
        with refusal_as_message(request):
            outcome = _change_access(request, actor, person, asked)
            if person.is_active or not tokens.seen_by(person):
                return _changed(request, person, outcome)
            messages.success(request, outcome)  # on their own page, which lists those tokens
        return redirect("user", pk)
    if role_form.is_valid():
        with shown_with_what_is_saved(role_form):
            users.set_role(actor, person, role_form.cleaned_data["role"], stamp_in(request))
            return _changed(request, person, f"{person.username} now has the {person.role} role.")
    if password_form.is_valid():
        with shown_on(password_form):
            _set_password(request, actor, person, password_form)
            return _changed(request, person, f"{person.username} has a new password.")
    locked_out = lockouts.of(person)
    context = {
        "person": person,
        "lockouts": locked_out,
        "tokens": tokens.seen_by(person),
        "stamps": {
            "role": stamp_to_show(role_form, users.stamp(person)),
            "access": users.stamp(person),
            "lockouts": lockouts.stamp(locked_out),
        },
        "role_form": role_form,
        "password_form": password_form,
        "last_admin": users.last_admin_refusal(person).message if users.is_last_admin(person) else "",
    }
    return render(request, "access/user.html", context, status=status_of(role_form, password_form))


def _change_access(request: HttpRequest, actor: Actor, person: User, asked: str) -> str:
    """Does what the button asked for, and says what came of it."""
    if asked == "unlock":
        lifted = lockouts.lift(actor, person, stamp_in(request))
        return f"The lock-out of {person.username} {'is lifted' if lifted else 'had already ended'}."
    users.set_active(actor, person, asked == "reactivate", stamp_in(request))
    return f"{person.username} is {asked}d."


@requires(Role.SUPPORT)
def own_password(request: HttpRequest, actor: Actor) -> HttpResponse:
    users.require_a_password_account(cast(User, request.user))
    form = OwnPasswordForm(request.POST or None)
    if form.is_valid():
        with shown_on(form):
            # As a login, so that guessing here is throttled too.
            person = authenticate(request, username=actor.name, password=form.cleaned_data["current"])
            if not isinstance(person, User):
                raise Invalid({"current": "is not right"})
            _set_password(request, actor, person, form)
            messages.success(request, "Your password is changed, and your other sessions have ended.")
            return redirect("home")
    return render(request, "access/password.html", {"form": form}, status=422 if form.errors else 200)


def _set_password(request: HttpRequest, actor: Actor, person: User, form: PasswordForm) -> None:
    users.set_password(actor, person, form.cleaned_data["password"])
    if person == request.user:
        update_session_auth_hash(request, person)


def _changed(request: HttpRequest, person: User, message: str) -> HttpResponse:
    messages.success(request, message)
    stepped_down = person == request.user and person.role != Role.ADMIN
    return redirect("home" if stepped_down else "users")
