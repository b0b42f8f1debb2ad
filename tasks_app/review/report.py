"""What a review says. It is stored as JSON, so that a saved review reads the same after its tasks are gone.

Old reviews must stay readable: a new field needs a default, and a new question goes at the end.
"""

from enum import StrEnum, auto
from typing import Any, Literal

from pydantic import BaseModel

QUESTIONS = (
    "What kind of incident was it?",
    "Is the polling bounded, and sensible?",
    "Are the two clocks apart?",
    "Were the retry decisions sound?",
    "Were failure payloads kept?",
    "Do failures or hangs follow the input?",
    "Was the deadline realistic?",
    "Are the results’ files kept?",
)


class Verdict(StrEnum):
    FINDING = auto()
    FIXED = auto()  # it happened, under settings that have since been changed
    CLEAN = auto()
    THIN = auto()


VERDICT_LABELS = {
    Verdict.FINDING: "Finding",
    Verdict.FIXED: "Fixed since",
    Verdict.CLEAN: "Fine",
    Verdict.THIN: "Too little evidence",
}


class Measure(StrEnum):
    """What can be predicted for a change, and then observed."""

    FALSE_TIMEOUTS = auto()
    READS = auto()
    WAIT = auto()
    READ_TIMEOUTS = auto()
    THROTTLED = auto()
    UNWATCHED = auto()
    UNKNOWN_WORDS = auto()
    ERRORS_KEPT = auto()
    CODES_KEPT = auto()
    UNCLASSIFIED = auto()
    VAIN_RETRIES = auto()
    UNACCEPTED_SUBMITS = auto()


class Forecast(BaseModel):
    """What a proposal predicts for one measure."""

    measure: Measure
    before: float
    after: float


class Edit(BaseModel):
    key: str  # dotted
    before: Any
    after: Any


class Proposal(BaseModel):
    """A change to a profile or a provider, with the finding behind it and what it would have meant."""

    title: str
    finding: str
    of: Literal["profile", "provider"]
    workload: str = ""  # whose profile; blank for the provider's
    named: str = ""  # instead, the profile that the tasks name
    edits: list[Edit]
    replay: str
    sureness: str = ""
    caution: str = ""
    forecasts: list[Forecast] = []
    optional: bool = False  # an improvement, where nothing is wrong

    @property
    def differences(self) -> list[Edit]:
        """The edits that change something.

        The others are there so that Apply notices if someone else has changed that key.
        """
        return [edit for edit in self.edits if edit.before != edit.after]


class Figure(BaseModel):
    """A headline number. `exhibit` is the index of the list of tasks behind it."""

    label: str
    value: str
    note: str = ""
    exhibit: int | None = None
    tone: str = ""
    cost: str = ""  # of its tasks, where any is known


class Row(BaseModel):
    cells: list[str]
    note: str = ""  # under the first cell
    exhibit: int | None = None
    share: float | None = None  # drawn as a bar
    tone: str = ""
    cost: str = ""  # of its tasks, where any is known


class Table(BaseModel):
    title: str
    columns: list[str]
    rows: list[Row]
    folded: bool = False


class Bar(BaseModel):
    """One bar of a chart.

    `x` and `width` are percentages of the chart's width, and `height` a fraction of the tallest.
    """

    x: float
    width: float
    height: float
    tone: str
    label: str

    @property
    def pixels(self) -> float:
        return round(max(92 * self.height, 1), 1)


class Mark(BaseModel):
    x: float
    label: str
    tone: str = "neutral"


class Strip(BaseModel):
    """A schedule's reads, drawn under the bars."""

    label: str
    tone: str
    xs: list[float]


class Chart(BaseModel):
    title: str
    description: str
    bars: list[Bar]
    ticks: list[Mark]
    marks: list[Mark] = []
    strips: list[Strip] = []


class Word(BaseModel):
    """A status word that is not mapped, and what it seems to mean."""

    word: str
    tasks: int
    suggestion: str = ""
    why: str = ""


class Answer(BaseModel):
    """The answer to one of QUESTIONS: a verdict, its evidence and its proposals."""

    number: int
    verdict: Verdict = Verdict.CLEAN
    summary: str = ""
    figures: list[Figure] = []
    chart: Chart | None = None
    tables: list[Table] = []
    notes: list[str] = []
    proposals: list[Proposal] = []
    words: list[Word] = []
    patterns: list[tuple[str, str]] = []  # the parameters and values that failures follow
    letter: str = ""  # to send to the provider

    @property
    def question(self) -> str:
        return QUESTIONS[self.number - 1]

    @property
    def verdict_label(self) -> str:
        return VERDICT_LABELS[self.verdict]

    def add_finding(self, sentence: str, cost: str = "", of: str = "Those tasks") -> None:
        """Makes the verdict a finding. The sentence replaces a milder summary, or follows an earlier finding."""
        sentence = f"{sentence} {of} cost {cost}." if cost else sentence
        self.summary = f"{self.summary} {sentence}" if self.verdict is Verdict.FINDING else sentence
        self.verdict = Verdict.FINDING

    def conclude(self, verdict: Verdict, sentence: str) -> "Answer":
        """Sets the verdict and the summary, unless there is a finding or an earlier conclusion."""
        if not self.summary:
            self.verdict, self.summary = verdict, sentence
        return self


class Report(BaseModel):
    tasks: int
    notes: list[str] = []
    answers: list[Answer] = []

    @property
    def findings(self) -> int:
        return sum(answer.verdict is Verdict.FINDING for answer in self.answers)

    @property
    def thin(self) -> bool:
        return sum(answer.verdict is Verdict.THIN for answer in self.answers) >= max(len(self.answers) / 2, 1)
