"""From a number in an address to a stored review and its report."""

from tasks_app.common.errors import NotFound, Refused
from tasks_app.models import Review
from tasks_app.review import runs
from tasks_app.review.report import Report

REVIEW_IS_GONE = "That review is gone. One that nobody saves is kept for a day."


def review_numbered(number: int) -> Review:
    if review := Review.objects.select_related("provider").filter(pk=number).first():
        return review
    raise NotFound(REVIEW_IS_GONE)


def finished_report(review: Review) -> Report:
    if report := runs.report_of(review):
        return report
    raise Refused("not_finished", "That review has not finished.")
