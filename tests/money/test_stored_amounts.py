"""What a PUT or an import does to the prices and the budget that an admin has entered."""

import pytest
import tomlkit

from tasks_app.config.configfile import import_config
from tasks_app.rules.roles import COMMAND_LINE
from tests.money.support import COST
from tests.support.caller import DEFINITION

COUNTING = {"by": COST["by"], "units": COST["units"]}


def put(world, table):
    return world.ok("PUT", "/providers/acme", table).get("warnings", [])


def imported(world, table):
    ((_, saved),) = import_config(COMMAND_LINE, tomlkit.dumps({"providers": {"acme": table}}))
    return saved.warnings


@pytest.mark.parametrize("save", [put, imported])
@pytest.mark.parametrize(
    ("keys", "budget", "prices"),
    [
        ({}, "50/day", 2),
        ({"cost": COUNTING}, "50/day", 2),
        ({"cost": COST}, None, 2),
        ({"cost": {"prices": {}}}, None, 0),
        ({"cost": COUNTING | {"units": "input.minutes"}}, None, 0),
    ],
)
def test_a_table_that_is_silent_about_money_lifts_no_budget(world, save, keys, budget, prices):
    world.define(cost=COST | {"budget": "50/day"})
    warnings = save(world, DEFINITION | {"base_url": world.script.url, "max_running": 3} | keys)
    stored = world.ok("GET", "/providers/acme")
    cost = stored.get("cost", {})
    assert (stored["max_running"], cost.get("budget"), len(cost.get("prices", {}))) == (3, budget, prices)
    assert any("budget (50/day) is removed" in warning for warning in warnings) == (budget is None)
