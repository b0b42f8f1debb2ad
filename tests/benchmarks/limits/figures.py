"""What the provider's ledger says of a scenario that has been played."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from tests.benchmarks.limits.provider import jobs_before_trouble

FAULTS = ("orders_lost", "results_lost", "paid_twice")


class Outcome(NamedTuple):
    """What an order's caller is told in the end."""

    result_of: int | None  # the order whose result it has
    is_uncertain: bool


def figures(scenario, provider, outcomes):
    """An order that is flagged for a person as uncertain is not lost, and has its own count."""
    jobs, orders = list(provider.jobs.values()), scenario.orders
    jobs_of = Counter(job.input["order"] for job in jobs)
    uncertain = {number for number, outcome in enumerate(outcomes) if outcome.is_uncertain}
    noticed = [job for job in jobs if job.noticed_at is not None]
    delivered = {job.input["order"] for job in noticed if outcomes[job.input["order"]].result_of == job.input["order"]}
    waits = [job.noticed_at - job.ends_at for job in noticed]
    total, least = max((job.noticed_at for job in noticed), default=None), least_seconds(scenario)
    return {
        "tasks": len(orders),
        "orders_lost": len(set(range(len(orders))) - jobs_of.keys() - uncertain),
        "results_lost": len(jobs_of.keys() - delivered),
        "paid_twice": len(jobs) - len(jobs_of),
        "uncertain": len(uncertain),
        "calls_a_task": round(len(provider.seen) / len(orders), 1),
        "mean_wait": round(float(np.mean(waits)), 1) if waits else None,
        "slow_wait": round(float(np.quantile(waits, 0.95)), 1) if waits else None,
        "seconds": total and round(total),
        "least_seconds": round(least),
        "over_the_least": total and round(total / least, 2),
        "most_passed": _most_passed(orders, jobs),
        "longest_to_start": _longest_to_start(orders, jobs),
    }


def least_seconds(scenario):
    """If every call were a submit that is accepted, oldest first, and every finish were known at once."""
    limits, waiting, trouble_after = scenario.limits, list(scenario.orders), jobs_before_trouble(scenario)
    now, started, running, last_end = 0, 0, [], 0  # `running` has the end and the workload of each job
    while waiting:
        running = [(end, workload) for end, workload in running if end > now]
        held = Counter(workload for _, workload in running)
        full = {workload for workload, most in limits.most_running_of.items() if held[workload] >= most}
        ready = (order for order in waiting if order.at <= now and order.workload not in full)
        if started == trouble_after:
            now, trouble_after = now + limits.trouble.seconds, math.inf
        elif len(running) >= limits.most_running or (order := next(ready, None)) is None:
            now = min([end for end, _ in running] + [order.at for order in waiting if order.at > now])
        else:
            waiting.remove(order)
            running.append((now + order.seconds, order.workload))
            last_end = max(last_end, now + order.seconds)
            now, started = now + 60 / limits.calls_a_minute, started + 1
    return last_end


def _most_passed(orders, jobs):
    """The most later orders, of the same caller and workload, that were accepted before any one."""
    accepted, most = defaultdict(list), 0
    for job in jobs:
        order = orders[number := job.input["order"]]
        before = accepted[order.caller, order.workload]
        most = max(most, sum(other > number for other in before))
        before.append(number)
    return most


def _longest_to_start(orders, jobs):
    """Seconds from an order to its acceptance, for each caller's workloads."""
    longest = defaultdict(int)
    for job in jobs:
        order = orders[job.input["order"]]
        whose = f"{order.caller} {order.workload}".strip()
        longest[whose] = max(longest[whose], round(job.accepted_at - order.at))
    return dict(longest)
