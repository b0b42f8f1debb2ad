"""What is allowed in a definition, but is seldom what its author meant."""

from tasks_app.providers.definition import Definition
from tasks_app.providers.patterns import hidden_patterns

NO_RESULT_PATH = "It has no result path, so its tasks succeed with no result."
NO_WORKLOADS = "A URL holds the workload, but `workloads` lists none, so only an admin can name one."


def cautions(definition: Definition) -> dict[str, str]:
    """Returns each caution by the key that it is about."""
    found = {} if definition.result_path else {"read.result": NO_RESULT_PATH}
    if definition.workload_is_in_a_url and not definition.workloads:
        found["workloads"] = NO_WORKLOADS
    for pattern, wider in hidden_patterns(definition.workload_profiles).items():
        found[f"workload_profiles.{pattern}"] = f"The assignment of {pattern} has no effect, since {wider} comes first."
    return found
