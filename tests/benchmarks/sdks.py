"""Each vendor's SDK, directly and through the gateway, with the same faults. The figures are the stand-in's own.

`python -m tests.benchmarks.sdks [faults] [time]`. It exits with 1 if a call through the gateway is billed twice.
"""

import contextlib
import os
import random
import statistics
import sys
import tempfile
import time

from tests.gateway import ledger
from tests.gateway.programs import PROGRAMS
from tests.providers.vendors.base import KEY
from tests.support.installation import Installation, Stage
from tests.support.server import ScriptedServer

SDK_TIMEOUT, TOO_LATE = 2, 3  # seconds
THROTTLED_FOR = 3
SETTLING = 2  # for any submit that is sent after the SDK's call has ended
TIMED_SUBMITS = 40
PROVIDERS_TIME = (0.1, 0.2)  # to accept a timed submit. It varies, so that no answer keeps step with a tick

FAULTS = {
    "none": None,
    "accepts, answers 504": ledger.answers_504,
    "accepts, hangs up": ledger.hangs_up,
    "accepts, answers late": ledger.answers_after(TOO_LATE),
    f"429 for {THROTTLED_FOR} s": None,
}
*_, THROTTLED = FAULTS


@contextlib.contextmanager
def running(program_class, app, timeout, first_read=3):
    """A new stand-in, and a program that calls it: through this installation, or directly if there is none."""
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(contextlib.closing(ScriptedServer()))
        vendor, address, key = ledger.with_a_ledger(program_class.vendor, server), server.url, KEY
        if app:
            stage = Stage(app, server)
            vendor.install_at(stage, ["max_running"], initial_delay=first_read, max_delay=60)
            address, key = f"{app.url}/gateway/{stage.name}", app.token("client")
            stack.callback(stage.ok, "POST", f"/providers/{stage.name}/pause", {"submits": True, "reads": True})
        program = stack.enter_context(contextlib.closing(program_class(address, key, timeout)))
        program.prepare()
        yield vendor, program


def one_call(program_class, app, fault):
    """The jobs that are billed for one call, the submits that reach the provider, and what the program gets."""
    timeout = SDK_TIMEOUT if "late" in fault else 60
    with running(program_class, app, timeout) as (vendor, program):
        vendor.fault = FAULTS[fault]
        vendor.throttled_until = time.monotonic() + THROTTLED_FOR if fault == THROTTLED else 0
        try:
            got = "its job" if program.submit() in vendor.billed else "a wrong id"
        except Exception as error:
            got = "424" if "may be billed" in str(error) else "an error"
        time.sleep(SETTLING if app else 0)
        return len(vendor.billed), len(vendor.submits), got


def compare_faults(app):
    """Prints the table, and returns the most jobs that were billed for a call through the gateway."""
    print("| SDK | Fault | Directly: billed, submits, gets | Through the gateway |\n|---|---|---|---|")
    most = 0
    for program_class in PROGRAMS:
        for fault in FAULTS:
            direct, through = (one_call(program_class, way, fault) for way in (None, app))
            most = max(most, through[0])
            cells = [program_class.name, fault, *(", ".join(map(str, it)) for it in (direct, through))]
            print(f"| {' | '.join(cells)} |", flush=True)
    return most


def overheads(program_class, app):
    """For each of some submits, the milliseconds that it takes beyond the provider's own time."""
    chance, times = random.Random(1), []
    with running(program_class, app, 60, first_read=60) as (vendor, program):
        for number in range(TIMED_SUBMITS + 1):
            vendor.fault = ledger.answers_after(providers_time := chance.uniform(*PROVIDERS_TIME))
            time.sleep(chance.uniform(0, 0.05))
            began = time.monotonic()
            program.submit(f"kite {number}")
            times.append(1000 * (time.monotonic() - began - providers_time))
    return times[1:]  # the first opens connections


def compare_times(app):
    print("| SDK | Added to a submit: median | 95th percentile |\n|---|--:|--:|")
    for program_class in PROGRAMS:
        direct = statistics.median(overheads(program_class, None))
        added = [each - direct for each in overheads(program_class, app)]
        median, high = statistics.median(added), statistics.quantiles(added, n=20)[-1]
        print(f"| {program_class.name} | {median:.0f} ms | {high:.0f} ms |", flush=True)


def main(parts):
    os.environ["no_proxy"] = "*"
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as app:
        app.start()
        most_billed = compare_faults(app) if "faults" in parts else 0
        if "time" in parts:
            compare_times(app)
    return int(most_billed > 1)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["faults", "time"]))
