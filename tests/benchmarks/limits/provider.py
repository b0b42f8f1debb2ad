"""The stand-in, with a scenario's limits."""

import math

from tests.support.limited import LimitedProvider
from tests.support.script import Answer

EACH_WAY = (0.05, 0.15)  # seconds, to the provider and back again


class ScenarioProvider(LimitedProvider):
    """A job's input has its `order`, which is its place in the scenario, and its `workload`."""

    def __init__(self, scenario):
        self.limits = limits = scenario.limits
        super().__init__(
            most_running=limits.most_running,
            calls_a_minute=limits.calls_a_minute,
            keeps_results=limits.keeps_results,
            full=Answer(limits.full_code, {"error": "too many jobs"}),
        )
        self.refuses, self.lists_results = self._refusal, limits.lists_results
        self._trouble_after = jobs_before_trouble(scenario)

    def _refusal(self, request):
        if len(self.jobs) == self._trouble_after:
            began = max((job.accepted_at for job in self.jobs.values()), default=0)
            if request.at < began + self.limits.trouble.seconds:
                return Answer(self.limits.trouble.code, {"error": "not now"})
        workload = request.json["workload"]
        if most := self.limits.most_running_of.get(workload):
            alike = [job for job in self.running(request.at) if job.input["workload"] == workload]
            return self.full if len(alike) >= most else None
        return None


def jobs_before_trouble(scenario):
    trouble = scenario.limits.trouble
    return int(trouble.after * len(scenario.orders)) if trouble else math.inf
