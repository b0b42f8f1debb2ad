"""What the stories of a provider's health do, and what they look at."""

from tasks_app.health.attention import needing_attention
from tasks_app.models import Task, clock
from tasks_app.web.overview.health import providers_health
from tests.integrations.test_metrics import scrape, value
from tests.support.script import Answer

MINUTE, HOUR = 60, 3600
DOWN, FORBIDDEN, BROKEN = Answer(503, {}), Answer(403, {}), Answer(500, {})
STEADY = {"initial_delay": 10, "max_delay": 30, "deadline": 10 * HOUR}
FAILING, RECOVERED = "Urgent: acme is failing", "Resolved: acme is no longer failing"
BROKE = "Urgent: The account at acme is out of credit"
STILL, MOVING = "Needs a person: The queue at acme stands still", "Resolved: The queue at acme no longer stands still"


def order(world, count=1, *, workload="", **input):
    return [world.submit({"seconds": 10 * HOUR} | input, workload=workload) for _ in range(count)]


def goes_down(provider, answer=DOWN):
    """Returns what brings it back."""
    serve, provider.otherwise = provider.otherwise, answer
    return lambda: setattr(provider, "otherwise", serve)


def pause(world, submits):
    world.ok("POST", "/providers/acme/pause", {"submits": submits})


def shown(world):
    """The overview's states, and the parts that the metrics call failing."""
    [row], text = providers_health(clock.now()), scrape(world).text
    failing = [part for part in ("submits", "reads", "jobs") if value(text, "provider_failing", part=part)]
    return [verdict.label for verdict in row.verdicts], failing


def attention():
    return Task.objects.filter(needing_attention(clock.now())).count()
