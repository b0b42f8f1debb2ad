"""What is allowed in a definition, but is seldom what its author meant."""

from collections.abc import Mapping

from tasks_app.providers import suggest_files
from tasks_app.providers.definition import Definition
from tasks_app.providers.expressions import SECRET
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
    return found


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
