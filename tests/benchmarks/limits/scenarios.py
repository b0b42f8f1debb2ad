"""The backlogs that are played, and the limits that each meets."""

import math
from dataclasses import dataclass, field, replace
from random import Random

from tests.support.caller import KEYED_SUBMIT
from tests.support.limited import LIST

_USUAL_SECONDS, _SPREAD = 23, 0.55  # of a made-up image job, whose durations are log-normal


@dataclass(frozen=True)
class Order:
    seconds: float  # that its job takes
    caller: str = "shop"
    workload: str = ""
    at: float = 0


@dataclass(frozen=True)
class Trouble:
    """Once the provider has accepted this share of the orders, it answers every submit with `code` for a while."""

    code: int
    seconds: float
    after: float


@dataclass(frozen=True)
class Limits:
    most_running: float = math.inf
    most_running_of: dict = field(default_factory=dict)  # by workload
    calls_a_minute: float = math.inf
    keeps_results: float = 360  # seconds
    full_code: int = 429  # its answer to one job too many
    trouble: Trouble | None = None
    lists_results: bool = True  # or its list has only each job's status


@dataclass(frozen=True)
class Scenario:
    orders: list[Order]  # by time of arrival
    limits: Limits
    stated: dict = field(default_factory=dict)  # keys of the definition, which is all that Longwatch is told
    client_threads: int = 0  # with any, HiAPI's own client does the work in Longwatch's place

    def cut_to(self, most):
        """With no more than so many orders, taken evenly from the whole."""
        return replace(self, orders=self.orders[:: math.ceil(len(self.orders) / most)])


def scenarios(seed, durations=None):
    """By name. Image jobs take their times from `durations`, if there are any."""

    def images(count):
        random = Random(seed)
        if durations:
            return [Order(seconds) for seconds in random.choices(durations, k=count)]
        return [Order(_USUAL_SECONDS * random.lognormvariate(0, _SPREAD)) for _ in range(count)]

    two_minutes, seven_minutes = [Order(120)] * 200, [Order(420)] * 500
    five, sixty = Limits(most_running=5), Limits(calls_a_minute=60)
    cap, rate = {"max_running": 5}, {"requests_per_minute": 60}
    both, listed = Limits(most_running=5, calls_a_minute=60), {"list": LIST}
    outage = Limits(trouble=Trouble(503, seconds=30, after=0))
    later_outage = Limits(trouble=Trouble(503, seconds=30, after=0.25))
    crowd = [
        *[Order(180, "studio", "video")] * 40,
        *(replace(order, caller="catalogue", workload="image") for order in images(150)),
        *(replace(order, workload="image", at=30 * n) for n, order in enumerate(images(20), 1)),
        *(Order(180, "shop", "video", at=200 * n) for n in range(1, 6)),
    ]
    crowd.sort(key=lambda order: order.at)
    mixed = Limits(most_running=8, most_running_of={"video": 3}, calls_a_minute=120)
    mixed_stated = {"max_running": 8, "workload_max_running": {"video": 3}, "requests_per_minute": 120}
    return {
        "cap-unstated": Scenario(two_minutes, five),
        "cap-stated": Scenario(two_minutes, five, cap),
        "rate-unstated": Scenario(seven_minutes, sixty),
        "rate-stated": Scenario(seven_minutes, sixty, rate),
        "no-credit": Scenario(two_minutes, Limits(most_running=20, trouble=Trouble(402, seconds=3600, after=0.5))),
        "outage": Scenario(two_minutes, outage),
        "outage-midway": Scenario(two_minutes, later_outage),
        "outage-keyed": Scenario(two_minutes, later_outage, {"submit": KEYED_SUBMIT}),
        "callers-unstated": Scenario(crowd, mixed),
        "callers-stated": Scenario(crowd, mixed, mixed_stated),
        "rate-listed": Scenario(seven_minutes, sixty, rate | listed),
        "images": Scenario(images(200), sixty, rate),
        "images-listed": Scenario(images(200), sixty, rate | listed),
        "images-summaries": Scenario(images(200), replace(sixty, lists_results=False), rate | listed),
        "images-hiapi": Scenario(images(200), sixty, client_threads=200),
        "images-hiapi-10": Scenario(images(200), sixty, client_threads=10),
        "images-hiapi-2": Scenario(images(200), sixty, client_threads=2),
        "images-capped": Scenario(images(150), both, cap | rate),
        "capped-listed": Scenario(images(150), both, cap | rate | listed),
        "capped-summaries": Scenario(images(150), replace(both, lists_results=False), cap | rate | listed),
        "capped-hiapi-2": Scenario(images(150), both, client_threads=2),
        "capped-hiapi-5": Scenario(images(150), both, client_threads=5),
    }
