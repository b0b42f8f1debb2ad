"""Reading a trace in the format of Alibaba's GenTD26 `lora_request_trace.csv`."""

import csv
import math
from datetime import UTC, datetime
from random import Random

TIME, WORKLOAD, STATUS, SECONDS = "gmt_create", "predict_type", "predict_status", "exec_time_seconds"
_ENDINGS = {"SUCCEED": "succeeded", "FAILED": "failed"}  # any other word: never seen to finish


class BadTrace(Exception):
    pass


def read(path):
    """Returns the fields of a `Job` for each row, and how the trace spells each parameter's values."""
    random, jobs, spellings = Random(0), [], {}
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.DictReader(file, restval="")
            rows.fieldnames = [name.strip() for name in rows.fieldnames or []]
            if missing := [name for name in (TIME, WORKLOAD, STATUS, SECONDS) if name not in rows.fieldnames]:
                raise BadTrace(f"{path} has no column {', '.join(missing)}.")
            for row in rows:
                if None in row:
                    raise BadTrace(f"{path}, line {rows.line_num}: there are more cells than columns.")
                if cells := {name: text.strip() for name, text in row.items() if text.strip()}:
                    jobs.append(_job(cells, random, spellings, f"{path}, line {rows.line_num}"))
    except (OSError, UnicodeError, csv.Error) as error:
        raise BadTrace(f"{path} cannot be read: {error}.") from None
    if not jobs:
        raise BadTrace(f"{path} has no rows.")
    return jobs, spellings


def _job(cells, random, spellings, place):
    status, workload = _ENDINGS.get(cells.pop(STATUS, "").upper()), cells.pop(WORKLOAD, "")
    at, seconds = cells.pop(TIME, ""), _number(cells.pop(SECONDS, ""))
    try:
        at = datetime.fromisoformat(at)
    except ValueError:
        raise BadTrace(f"{place}: {TIME} is {at!r}, not a time such as 2024-11-15 16:57:50.") from None
    if status == "failed" and seconds == "":
        seconds = 0
    if status and (isinstance(seconds, str) or seconds < 0):
        raise BadTrace(f"{place}: {SECONDS} is {seconds!r}, not a number of seconds.")
    parameters = {name: _number(text) for name, text in cells.items()}
    for name, value in parameters.items():
        spellings.setdefault((name, str(value)), cells[name])
    return {
        "at": at if at.tzinfo else at.replace(tzinfo=UTC),
        # The trace has whole seconds, which would flatter a schedule that lands on them.
        "seconds": max(seconds + random.uniform(-0.5, 0.5), 0.01) if status else math.inf,
        "status": status or "running",
        "workload": workload,
        "input": parameters,
    }


def _number(text):
    """The text itself if it is not a number."""
    try:
        number = int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
    return number if abs(number) < 1e18 else text
