"""What is allowed in a definition, but is seldom what its author meant."""

from collections.abc import Mapping

from tasks_app.providers import suggest_files
from tasks_app.providers.definition import Definition
from tasks_app.providers.expressions import SECRET, names_used, value_or_none
from tasks_app.providers.patterns import hidden_patterns
from tasks_app.providers.samples import Sample

NO_RESULT_PATH = "It has no result path, so its tasks succeed with no result."
NO_WORKLOADS = "A URL holds the workload, but `workloads` lists none, so only an admin can name one."
OLD_URL_AFTER_A_RETRY = "A retry gives a new id, but the job is read at a kept URL, which `retry.keep` does not renew."


def cautions(definition: Definition) -> dict[str, str]:
    """Returns each caution by the key that it is about."""
    found = {} if definition.result_path else {"read.result": NO_RESULT_PATH}
    if definition.workload_is_in_a_url and not definition.workloads:
        found["workloads"] = NO_WORKLOADS
    if definition.retry and definition.retry.id and not definition.retry.keep and _is_read_by_kept_url(definition):
        found["retry.keep"] = OLD_URL_AFTER_A_RETRY
    for place in _places_where_secret_stays_text(definition):
        found[place] = f"{place} has {SECRET}, which is not replaced there, and is sent as it stands."
    for pattern, wider in hidden_patterns(definition.workload_profiles).items():
        found[f"workload_profiles.{pattern}"] = f"The assignment of {pattern} has no effect, since {wider} comes first."
    for number, pattern in enumerate(definition.files.paths):
        if suggest_files.is_too_wide(definition, pattern):
            found[f"files.paths.{number}"] = (
                f"files.paths has {pattern}, so a link that a model was made to write could have any path of the API "
                "fetched, with the key. Name only the paths of files."
            )
    return found | _about_lost_submits(definition) | _about_the_list(definition) | about_the_cost(definition)


def about_the_cost(definition: Definition) -> dict[str, str]:
    cost, found = definition.cost, {}
    tells_models_apart = set(cost.prices) - {"*"}
    is_only_a_label = definition.submit and "workload" not in _names_sent(definition)
    if tells_models_apart and "workload" in names_used(cost.by) and is_only_a_label:
        found["cost.by"] = (
            "Prices go by the workload, which the submit never uses, so a caller can name a cheap one for any job. "
            "Set cost.by to what the provider bills by, such as input.model."
        )
    if cost.budget and not cost.prices:
        found["cost.budget"] = "It has a budget but no prices, so every new task is refused with no_price."
    has_no_estimate = cost.units and not names_used(cost.units) and value_or_none(cost.units, {}) is None
    if cost.budget and has_no_estimate and set(cost.prices) - set(cost.per_task):
        found["cost.budget"] = (
            f"A price per {cost.unit} gives no estimate here, so the budget refuses those tasks with no_price. "
            "Price them per task, or set cost.units to the number that you expect."
        )
    if cost.prices and cost.charged and cost.charged_in == "units" and not cost.units:
        found["cost.units"] = f"cost.units is not set, so each task is estimated at one {cost.unit}."
    return found


def _about_lost_submits(definition: Definition) -> dict[str, str]:
    found = {}
    never_sent = "but no submit sends `key`, so a lost submit will never be found by it."
    if definition.list and definition.list.key and not _sends_the_key(definition):
        found["list.key"] = f"list.key is set, {never_sent}"
    if definition.submit and definition.submit.chosen_id:
        names = names_used(definition.submit.chosen_id)
        if "key" in names and not _sends_the_key(definition):
            found["submit.chosen_id"] = f"submit.chosen_id uses `key`, {never_sent}"
        elif names.isdisjoint({"key", "input"}):
            found["submit.chosen_id"] = "submit.chosen_id uses neither `key` nor `input`, so it names no one job."
    return found


def _sends_the_key(definition: Definition) -> bool:
    return bool(definition.submit and definition.submit.is_keyed) or "key" in _names_sent(definition)


def _names_sent(definition: Definition) -> set[str]:
    """The task's values that the submit's address or body uses."""
    if (submit := definition.submit) is None:
        return set()
    expressions = [submit.body, *(definition.url_values.get(name) for name in submit.names_in_address)]
    return submit.names_in_address.union(*(names_used(expression) for expression in expressions if expression))


def _about_the_list(definition: Definition) -> dict[str, str]:
    if (spec := definition.list) is None:
        return {}
    found = {}
    for key in ("id", "key", "created", "input"):
        if (expression := getattr(spec, key)) and names_used(expression).isdisjoint({"body"}):
            found[f"list.{key}"] = f"list.{key} does not use `body`, which is the item, so it is the same for them all."
    if not names_used(definition.read.status).isdisjoint({"headers", "code"}):
        found["list.items"] = (
            "read.status uses `headers` or `code`, but each item of a list is judged as a 200 with no headers."
        )
    return found


def about_sampled_lists(definition: Definition, samples: Mapping[str, Sample]) -> list[str]:
    """Names the optional keys of `list` that give nothing in any item of the samples."""
    verdicts = (sample.verdict(definition) for sample in samples.values() if sample.call == "list")
    items = [item for verdict in verdicts if verdict and verdict.parsed.page for item in verdict.parsed.page.items]
    if not (items and (spec := definition.list)):
        return []
    is_given = {
        "key": any(item.key for item in items),
        "created": any(item.created_at for item in items),
        "input": any(value_or_none(spec.input, {"body": item.body}) is not None for item in items),
    }
    unused = [key for key, given in is_given.items() if getattr(spec, key) and not given]
    return [f"list.{key} gives nothing in any item of the samples." for key in unused]


def _is_read_by_kept_url(definition: Definition) -> bool:
    return (
        definition.read.url_from is not None
        and "kept" in definition.read.names_in_address
        and not definition.read.fallback_url
    )


def _places_where_secret_stays_text(definition: Definition) -> list[str]:
    texts = {"auth.prefix": definition.auth.prefix}
    texts |= {f"{kind}.url_from": spec.url_from or "" for kind, spec in definition.calls.items()}
    texts |= {f"url_values.{name}": expression for name, expression in definition.url_values.items()}
    if definition.upload:
        texts |= {f"upload.form.{name}": text for name, text in definition.upload.form.items()}
    if definition.auth.uses_tokens:
        texts |= definition.uses_of_secret
    return [place for place, text in texts.items() if SECRET in text]


def about_sampled_files(definition: Definition, samples: Mapping[str, Sample]) -> list[str]:
    """Says which files of the samples would not be kept, once for each cause."""
    found: dict[str, str] = {}
    for name, sample in samples.items():
        for file in sample.files(definition):
            if not file.is_kept:
                keys = {"links": [file.place]} if file.place else {}
                keys |= suggest_files.permissions(definition, [file.link] if file.link else [])
                remedy = "".join(f" Add {values[0]} to files.{key}." for key, values in keys.items())
                found.setdefault(
                    file.why_not, f"A file of the sample {name} is not kept, since {file.why_not}.{remedy}"
                )
    return list(found.values())
