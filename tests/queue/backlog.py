from collections import Counter

from tasks_app.models import Task, Token
from tasks_app.tasks import create


def queue_up(world, numbers, *, seconds=0, caller="bot", more=(), **fields):
    """A task for each number, past the API, which would take most of a test's time."""
    world.token("client", caller)
    actor = Token.objects.get(name=caller).actor
    orders = (create.NewTask(world.name, {"n": n, "seconds": seconds, **dict(more)}, **fields) for n in numbers)
    return [create.create_task(actor, order)[0].uid for order in orders]


def states(tasks=None):
    rows = Task.objects.filter(uid__in=tasks) if tasks else Task.objects.all()
    return dict(Counter(" ".join([task.status, *task.flag_names]) for task in rows))


def pause(world, submits=True):
    world.ok("POST", f"/providers/{world.name}/pause", {"submits": submits})


def furthest_out_of_order(numbers):
    return max(abs(number - place) for place, number in enumerate(numbers))
