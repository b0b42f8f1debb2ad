"""Writes made-up charges, each with a bare task, straight into the tables."""

from datetime import UTC, datetime, timedelta
from random import Random

from django.db import connection, transaction

from tasks_app.config import saving
from tasks_app.models import Charge, DayTotal, Task, Token, User
from tasks_app.providers import names
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.rules.spending import Yield, day_number
from tests.benchmarks.fastprovider import DEFINITION
from tests.benchmarks.scale.pastyear import PROVIDERS, Table

MODELS, CALLERS, CUSTOMERS = 3, 5, 200  # the first for each provider
YIELDS = {Yield.RESULT: 940, Yield.NOTHING: 50, Yield.NOT_KEPT: 5, Yield.OPEN: 5}
RESUBMITS = 0.02


def main(count, days):
    if Charge.objects.exists():  # from an earlier run, whose login and token are made anew
        User.objects.all().delete()
        Token.objects.all().delete()
        return
    for name in PROVIDERS:
        saving.save_provider(COMMAND_LINE, name, DEFINITION | {"base_url": "http://127.0.0.1:9"})
    providers = [names.provider_named(name) for name in PROVIDERS]
    profile, now, draw = names.profile_named("runbook").current().pk, datetime.now(UTC), Random(0)
    tasks, charges = Table(Task, own_ids=True), Table(Charge)
    with transaction.atomic():
        for pk in range(1, count + 1):
            provider, model = draw.choice(providers), draw.randrange(MODELS)
            at = now - timedelta(days=days * (1 - pk / count))
            stored_at = connection.ops.adapt_datetimefield_value(at)
            times = dict.fromkeys(("created_at", "changed_at", "ended_at"), stored_at)
            tasks.add(
                id=pk,
                uid=f"lw_{pk:020x}",
                provider_id=provider.pk,
                profile_version_id=profile,
                status="succeeded",
                **times,
            )
            charges.add(
                task_id=pk,
                chain=pk - (draw.random() < RESUBMITS),
                attempt=1,
                provider_id=provider.pk,
                model=f"{provider.name}-{model + 1}",
                caller=f"token:bot-{draw.randrange(CALLERS)}",
                tags=f'["customer-{draw.randrange(CUSTOMERS)}","{draw.choice(["app", "web"])}"]',
                day=day_number(at.date()),
                amount=None if draw.random() < 0.01 else draw.randint(1, 20) * (model + 1) * 10**7,
                is_estimate=provider is not providers[0],
                bought=draw.choices(list(YIELDS), YIELDS.values())[0].value,
            )
            if pk % 10_000 == 0 or pk == count:
                tasks.write()
                charges.write()
        DayTotal.objects.create(day=1, provider=providers[0], whole=0, billionths=0)  # puts Spend in the navigation
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")
