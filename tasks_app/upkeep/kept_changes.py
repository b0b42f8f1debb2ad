"""What a restore over a live installation must not undo: its revocations, its erasures and its spending.

They are read from the database that is about to be replaced, which may be an earlier version's, and applied to the
restored one. The audit log says what has changed since the backup. Nothing that was granted since is kept.
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db.models import Q

from tasks_app.background import jobs
from tasks_app.common.money import Budget
from tasks_app.db.queries import among_json
from tasks_app.db.schema import Migrations
from tasks_app.db.tables import Table
from tasks_app.models import (
    AuditEntry,
    Channel,
    DayTotal,
    Erasure,
    FileLink,
    Provider,
    ResultFile,
    Task,
    Token,
    User,
    Webhook,
)
from tasks_app.models.costs import joined
from tasks_app.models.installation import first_uid
from tasks_app.providers.account import definition_of, parsed_definition
from tasks_app.rules import spending
from tasks_app.rules.roles import Role
from tasks_app.rules.statuses import UNFINISHED
from tasks_app.tasks import restores
from tasks_app.tasks.transaction import open_transaction
from tasks_app.upkeep import erasure
from tasks_app.upkeep.selection import Selection
from tasks_app.upkeep.stand_ins import LOST_URL_ENDING

Row = dict[str, Any]

_SLOWEST_COMMIT = timedelta(minutes=1)  # a change has its time from before it is committed, and so in a backup
_NEVER_THE_SAME_ID = (Task, Token, ResultFile)  # the gateway's links and erasures name these by their ids


@dataclass(frozen=True)
class LiveState:
    """The rows that matter, by their model's name. A table that the database does not have yet gives none."""

    since: datetime
    rows: dict[str, list[Row]]
    last_ids: dict[str, int]
    erased_uids: dict[int, str]  # by id, of the tasks of its erasures that retention has not deleted
    charges: dict[tuple[str, int], tuple[int, int]]  # the day and the amount, by the task's uid and the attempt

    @property
    def retired_keys(self) -> list[str]:
        return [key for row in self.rows["Installation"] for key in row["retired_keys"]]

    def changed(self, *kinds: str) -> set[str]:
        """The subjects of the audit log's entries whose actions start with one of these."""
        return {entry["subject"] for entry in self.rows["AuditEntry"] if entry["action"].startswith(kinds)}

    def by(self, column: str, model: type[Any]) -> dict[Any, Row]:
        return {row[column]: row for row in self.rows[model.__name__]}


def read(uid: str, taken_at: datetime) -> LiveState | None:
    """Reads the database in use. Returns None unless it is that of the installation with this uid."""
    migrations = Migrations()
    models: dict[str, Any] = {it.__name__: it for it in migrations.models_after(migrations.applied & migrations.known)}

    def rows_of(name: str, **conditions: Any) -> list[Row]:
        return list(models[name].objects.filter(**conditions).values()) if name in models else []

    uids = [row["uid"] for row in rows_of("Installation")] or [first_uid(settings.SECRET_KEY)]
    if models.get("Provider") is None or uid not in uids:
        return None
    since = taken_at - _SLOWEST_COMMIT
    whole = ("Installation", "User", "Token", "Provider", "Webhook", "Channel", "FileLink")
    rows = {name: rows_of(name) for name in whole} | {
        "AuditEntry": rows_of("AuditEntry", at__gte=since),
        "Erasure": rows_of("Erasure", started_at__gte=since),
        "DayTotal": rows_of("DayTotal", day__gte=spending.day_number(since.date())),
    }
    tasks = models["Task"].objects
    erased_uids: dict[int, str] = {}
    for asked in rows["Erasure"]:
        erased_uids |= tasks.filter(pk__in=among_json(asked.get("task_ids") or "[]")).values_list("pk", "uid")
    charges = {}
    if "Charge" in models:
        sent = models["Charge"].objects.filter(day__gte=spending.day_number(since.date()), amount__gt=0)
        of_old_tasks = sent.filter(task__created_at__lte=taken_at + _SLOWEST_COMMIT)
        found = of_old_tasks.values_list("task__uid", "attempt", "day", "amount")
        charges = {(task, attempt): (day, amount) for task, attempt, day, amount in found}
    names = [model.__name__ for model in _NEVER_THE_SAME_ID]
    last_ids = {name: Table(models[name]).last_id() or 0 for name in names if name in models}
    return LiveState(since, rows, last_ids, erased_uids, charges)


def keep_spending(live: LiveState) -> int:
    """Has budgets count what was spent since the backup, and returns that. Call it before any task is doubted."""
    names = {row["id"]: row["name"] for row in live.rows["Provider"]}
    ids = dict(Provider.objects.values_list("name", "pk"))
    missing: Counter[tuple[int, int, str]] = Counter()
    for row in live.rows["DayTotal"]:
        if provider_id := ids.get(names[row["provider_id"]]):
            missing[provider_id, row["day"], row["payer"]] += joined(row["whole"], row["billionths"])
    for total in DayTotal.objects.filter(day__gte=spending.day_number(live.since.date())):
        missing[total.provider_id, total.day, total.payer] -= joined(total.whole, total.billionths)
    waiting = Task.objects.filter(status__in=UNFINISHED, cost_day=spending.WAITING)
    for uid, attempt, provider_id, payer in waiting.values_list("uid", "attempt", "provider_id", "payer"):
        if charge := live.charges.get((uid, attempt)):  # it is booked again when it is sent again, or doubted
            missing[provider_id, charge[0], payer] -= charge[1]
    with open_transaction(list(ids.values())) as tx:
        for (provider_id, day, payer), amount in (+missing).items():
            tx.ledger.add(provider_id, day, payer, amount)
    return sum((+missing).values())


def keep_revocations(live: LiveState) -> list[str]:
    """Applies all else, and names what that changed. Call it once the tasks have been doubted."""
    kept = [
        *_tokens(live),
        *_people(live),
        *_shut_out_newcomers(live),
        *_shared_links(live),
        *_providers_keys(live),
        *_webhooks_audiences(live),
        *_receivers(live, Webhook, "webhook", ("url", "encrypted_secret", "encrypted_old_secret", "rotated_at")),
        *_receivers(live, Channel, "channel", ("encrypted_url", "service")),
        *_erasures(live),
    ]
    _keep_the_audit_log(live)
    for model in _NEVER_THE_SAME_ID:
        if (last_id := live.last_ids.get(model.__name__, 0)) > (Table(model).last_id() or 0):
            Table(model).continue_after(last_id)
    return kept


def _update(row: Any, values: Row) -> bool:
    """Stores these values in a row, and says whether any is new."""
    changes = {name: value for name, value in values.items() if getattr(row, name) != value}
    return bool(changes) and bool(type(row).objects.filter(pk=row.pk).update(**changes))


def _tokens(live: LiveState) -> Iterator[str]:
    changed, rows = live.changed("token."), live.by("name", Token)
    for token in Token.objects.order_by("name"):
        if token.name in changed and (row := rows.get(token.name)):
            providers = row.get("providers", [])
            values = {name: row[name] for name in ("digest", "issued_at", "expires_at")} | {
                "revoked_at": token.revoked_at or row["revoked_at"],
                "role": _lower_role(token.role, row["role"]),
                "providers": sorted(set(providers) & set(token.providers)) or providers or token.providers,
                "budget": _tighter_budget(token.budget, row.get("budget", "")),
            }
            if _update(token, values):
                yield f"the token {token.name}"


def _tighter_budget(restored: str, live: str) -> str:
    """Of a day's budget and a month's, neither is the tighter, so the later one stands."""
    if not (restored and live):
        return restored or live
    before, after = Budget.parse(restored), Budget.parse(live)
    return restored if before.period == after.period and before.limit < after.limit else live


def _lower_role(*roles: str) -> str:
    return min(roles, key=list(map(str, Role)).index)


def _people(live: LiveState) -> Iterator[str]:
    changed, rows = live.changed("user."), live.by("username", User)
    for user in User.objects.order_by("username"):
        if user.username in changed and (row := rows.get(user.username)):
            values = {
                "password": row["password"],
                "role": _lower_role(user.role, row["role"]),
                "is_active": user.is_active and row["is_active"],
                "deactivated_at": row.get("deactivated_at") or user.deactivated_at,
            }
            if _update(user, values):
                yield f"the account of {user.username}"


def _shut_out_newcomers(live: LiveState) -> Iterator[str]:
    """A deactivated person whom the backup does not know would get a new account through single sign-on."""
    for row in live.rows["User"]:
        if row.get("sso_issuer") and not row["is_active"]:
            identity = {name: row[name] for name in ("sso_issuer", "sso_subject")}
            if not User.objects.filter(Q(**identity) | Q(username=row["username"])).exists():
                kept = {name: row[name] for name in ("username", "password", "role", "date_joined", "deactivated_at")}
                User.objects.create(is_active=False, **identity, **kept)
                yield f"the account of {row['username']}"


def _shared_links(live: LiveState) -> Iterator[str]:
    changed, in_force = live.changed("file.unshared"), live.by("digest", FileLink)
    links = FileLink.objects.values_list("digest", "file__task__uid")
    if revoked := [digest for digest, task in links if task in changed and digest not in in_force]:
        for digest in revoked:
            FileLink.objects.filter(digest=digest).delete()
        yield f"the revoking of shared links ({len(revoked):,})"


def _providers_keys(live: LiveState) -> Iterator[str]:
    """A submit in doubt may have gone under either key, so with the later one it is left to a person."""
    changed, rows = live.changed("provider.secret_"), live.by("name", Provider)
    for provider in Provider.objects.order_by("name"):
        if provider.name in changed and "secret_stamp" in (row := rows.get(provider.name, {})):
            if row["secret_stamp"] == provider.secret_stamp:
                continue
            fits = definition_of(provider).inherits_secret_of(parsed_definition(row["document"]))
            _update(provider, {name: row[name] if fits else "" for name in ("encrypted_secret", "secret_stamp")})
            restores.doubt_the_account(provider)
            dropped = "" if fits else " (it was for another address, so enter the right one)"
            yield f"the change of the key of {provider.name}{dropped}"


def _webhooks_audiences(live: LiveState) -> Iterator[str]:
    """A webhook keeps its later address, which must hear of no task that it had not been given."""
    changed, rows, tokens = live.changed("webhook."), live.by("name", Webhook), live.by("id", Token)
    for webhook in Webhook.objects.order_by("name"):
        if webhook.name not in changed or (row := rows.get(webhook.name)) is None:
            continue
        if row["paused"] and not webhook.paused:
            _update(webhook, {"paused": True, "stopped_at": row.get("stopped_at")})
            yield f"the pausing of the webhook {webhook.name}"
        if row["token_id"] is None:
            continue
        name = tokens[row["token_id"]]["name"]
        limiting = f"the limiting of the webhook {webhook.name} to the token {name}"
        if (token := Token.objects.filter(name=name).first()) is None:
            yield f"{limiting} (which the backup lacks, so add both again)"
            webhook.delete()
        elif _update(webhook, {"token_id": token.pk}):
            webhook.deliveries.exclude(event__task__owner=token).delete()
            yield limiting


def _receivers(live: LiveState, model: type[Any], kind: str, columns: tuple[str, ...]) -> Iterator[str]:
    """Sends nothing to an address that has been given up, and signs nothing with a secret that has been."""
    changed, rows = live.changed(f"{kind}."), live.by("name", model)
    for receiver in model.objects.order_by("name"):
        if receiver.name not in changed:
            continue
        if (row := rows.get(receiver.name)) is None:
            yield f"the deletion of the {kind} {receiver.name}"
            receiver.delete()
            continue
        values = {name: row[name] for name in columns if name in row}
        if values.get("url", "").endswith(LOST_URL_ENDING):  # left by an earlier restore, without the key
            del values["url"]
        if _update(receiver, values):
            yield f"the {kind} {receiver.name}"


def _erasures(live: LiveState) -> Iterator[str]:
    copied = ("by", "values", "with_notes", "reason", "through", "created_by", "created_at", "started_by", "started_at")
    for row in live.rows["Erasure"]:
        if Erasure.objects.filter(started_at=row["started_at"]).exists():
            continue
        again = Erasure(**{name: row[name] for name in copied})
        ids = row.get("task_ids") or json.dumps(Selection.of(again).ids)  # one that 0.1.0 started has no ids
        tasks = Task.objects.filter(pk__in=among_json(ids), created_at__lte=row["started_at"]).order_by("pk")
        same = [pk for pk, uid in tasks.values_list("pk", "uid") if live.erased_uids.get(pk, uid) == uid]
        # Its other tasks are not in this backup, but a later one may be restored next.
        present = Task.objects.filter(pk__in=among_json(ids)).values_list("pk", flat=True)
        later = list(set(json.loads(ids)).difference(present))
        again.task_ids = json.dumps(sorted(same + later))
        again.save()
        jobs.enqueue(erasure.work, again.pk)
        if same:
            yield f"erasure {again.pk}, which is done again once Longwatch runs (tasks: {len(same):,})"


def _keep_the_audit_log(live: LiveState) -> None:
    """It is the record of who revoked what, and a second restore goes by it too."""
    columns = ("at", "actor", "action", "subject", "detail")
    present = set(AuditEntry.objects.filter(at__gte=live.since).values_list(*columns))
    lost = [{name: row[name] for name in columns} for row in sorted(live.rows["AuditEntry"], key=lambda it: it["id"])]
    entries = [AuditEntry(**values) for values in lost if tuple(values.values()) not in present]
    AuditEntry.objects.bulk_create(entries, batch_size=100)
