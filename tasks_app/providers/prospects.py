"""Which files of a result a definition would keep, and why it would not keep the others. Nothing is fetched."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from tasks_app.common import addresses
from tasks_app.common.jsontext import texts_in
from tasks_app.common.limits import MAX_RESULT_FILES
from tasks_app.providers import suggest_files
from tasks_app.providers.definition import Definition
from tasks_app.providers.expressions import names_used
from tasks_app.providers.files import Access, FoundFile, Source, access_to, files_of_error, files_of_result, inline_file
from tasks_app.providers.links import link_to
from tasks_app.providers.replies import ParsedReply, Scope
from tasks_app.rules.statuses import ENDINGS, Outcome

_ANY_TIME = datetime(2030, 1, 1, tzinfo=UTC)  # only whether a link expires matters here, not when


@dataclass(frozen=True)
class Prospect:
    """One file, and what would become of it."""

    name: str
    link: str = ""  # empty for one that is inside the reply
    access: Access | None = None
    obstacle: str = ""  # why it could not be fetched
    place: str = ""  # where it is in the result, if the definition passes it over

    @property
    def is_kept(self) -> bool:
        return not (self.obstacle or self.place)

    @property
    def host(self) -> str:
        return addresses.parse_url(self.link).host if self.link else ""

    @property
    def uses_key(self) -> bool:
        return self.access is Access.WITH_KEY

    @property
    def why_not(self) -> str:
        """Completes "It is not kept, since"."""
        return ", and ".join(filter(None, [self.place and "files.links does not name it", self.obstacle]))


def prospects_of(definition: Definition, parsed: ParsedReply, scope: Scope) -> list[Prospect]:
    """The files of a judged reply. Only an ending has any."""
    if parsed.outcome not in ENDINGS:
        return []
    if parsed.outcome is not Outcome.SUCCEEDED:
        return [_of_file(definition, file) for file in files_of_error(definition, parsed.error, scope, _ANY_TIME)]
    if parsed.reply and parsed.reply.is_file:
        return [Prospect(parsed.result["content_type"])]
    return [] if parsed.result is None else prospects_in(definition, parsed.result, scope)


def prospects_in(definition: Definition, result: Any, scope: Scope) -> list[Prospect]:
    """The files that a definition finds in a result, and then what seems to be a file and is passed over."""
    found = files_of_result(definition, result, scope, _ANY_TIME)
    prospects = [_of_file(definition, file) for file in found]
    if keeps_none_on_purpose(definition) or any(file.source is Source.NONE for file in found):
        return prospects
    places = {text: place for place, texts in suggest_files.places(result).items() for text in texts}
    named = {file.text for file in found}
    passed_over = [
        replace(_of_file(definition, file), place=place)
        for text, place in places.items()
        if (file := _file_at(definition, text)) and file.text not in named
    ]
    # An expression may build its own link for a file, which then only seems to be passed over.
    is_explained = passed_over and len(passed_over) <= len(named - _as_given(definition, result))
    return prospects if is_explained else prospects + passed_over


def _as_given(definition: Definition, result: Any) -> set[str]:
    """The links and data: URIs that stand in a result itself."""
    texts = islice(filter(suggest_files.is_address, texts_in(result)), MAX_RESULT_FILES)
    return {file.text for text in texts if (file := _file_at(definition, text))}


def keeps_none_on_purpose(definition: Definition) -> bool:
    return bool(definition.files.links) and not names_used(definition.files.links or "")


def _file_at(definition: Definition, text: str) -> FoundFile | None:
    try:
        return inline_file(text) or _linked(definition, text)
    except ValueError:
        return None


def _linked(definition: Definition, text: str) -> FoundFile:
    link = link_to(addresses.parse_url(addresses.resolved(text, definition.base_url)), definition.links, None)
    return FoundFile(Source.LINK, link.url, link.name)


def _of_file(definition: Definition, file: FoundFile) -> Prospect:
    if file.source is Source.NONE:
        return Prospect("a file", obstacle=file.text)
    if file.source is Source.INLINE:
        return Prospect(file.content_type)
    try:
        return Prospect(file.name, file.text, access_to(definition, addresses.parse_url(file.text)))
    except addresses.BadAddress as error:
        return Prospect(file.name, file.text, obstacle=f"the link {error}")
