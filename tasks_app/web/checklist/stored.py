"""From a number in an address to a stored review, or to the tasks behind one of its figures."""

from tasks_app.common.errors import NotFound, Refused
from tasks_app.models import Exhibit, Review
from tasks_app.review import runs
from tasks_app.review.report import Report
from tasks_app.web.tasklist.filters import SELECTIONS, Selection

_GONE = "That review is gone. One that nobody saves is kept for a day."


def _behind_a_figure(argument: str) -> Selection:
    review, _, number = argument.partition(".")
    numbers = all(part.isdecimal() and len(part) < 10 for part in (review, number))
    if not (exhibit := numbers and Exhibit.objects.filter(review_id=int(review), number=int(number)).first()):
        raise NotFound(_GONE)
    return Selection(f"{exhibit.label} (review {review})", runs.tasks_in(exhibit))


SELECTIONS["finding"] = _behind_a_figure


def review_numbered(number: int) -> Review:
    if review := Review.objects.select_related("provider").filter(pk=number).first():
        return review
    raise NotFound(_GONE)


def finished_report(review: Review) -> Report:
    if report := runs.report_of(review):
        return report
    raise Refused("not_finished", "That review has not finished.")
