"""python -m tests.benchmarks.files. It needs curl, openssl, and three times the file's size in the temporary folder."""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from tests.benchmarks import fastprovider
from tests.benchmarks.files.provider import MIB, FileProvider
from tests.benchmarks.files.transfers import Sample, Transfers
from tests.benchmarks.files.watching import Watch, memory_of
from tests.benchmarks.scale.measures import percentile
from tests.support.installation import Installation, Stage
from tests.support.machine import wait_for

OTHER_TASKS = 200
EVERY_SECOND = {"initial_delay": 1, "multiplier": 1, "max_delay": 1, "jitter": 0.2, "deadline": 7200}
SMALL = 100_000  # bytes
FILES_EACH = 4


def large_file(app, transfers, small, large):
    for leg in transfers.legs().values():  # so that code which is loaded on first use does not count as the file's
        leg(small)
    with Watch(app) as idle:
        time.sleep(8)
    figures = {"no transfer": _costs(idle)}
    at_rest, yardstick = memory_of(app.processes()), None
    for name, leg in transfers.legs().items():
        transfers.until_kept(small, transfers.results(small))  # or the downloader could leave for lack of work
        with Watch(app) as watch:
            seconds = leg(large)
        yardstick = yardstick or seconds
        added = max(peak - at_rest.get(process, peak) for process, peak in watch.peaks.items())
        figures[name] = {
            "MB/s": round(large.size / seconds / 1e6),
            "of curl": round(yardstick / seconds, 2),
            "most MB added to a process": round(added / 1e6),
            "processor seconds": round(watch.processor_seconds, 1),
            **_costs(watch),
        }
    return figures


def _costs(watch):
    return {f"reads late, {name}": round(watch.late(share), 2) for name, share in {"median": 0.5, "worst": 1}.items()}


def small_files(app, transfers, small, count):
    def seconds_to_keep(*, cold):
        for downloader in app.children("downloader") if cold else ():
            downloader.kill()
            wait_for(lambda: not app.children("downloader"))
            time.sleep(0.5)  # for the supervisor to notice
        ((succeeded_at, kept_at),) = transfers.until_kept(small, transfers.results(small))
        return kept_at - succeeded_at

    cold, warm = [seconds_to_keep(cold=True) for _ in range(5)], [seconds_to_keep(cold=False) for _ in range(20)]
    pause = f"/providers/{transfers.uploading.name}/pause"
    transfers.uploading.ok("POST", pause, {"reads": True})
    tasks = transfers.results(small, count // FILES_EACH, FILES_EACH)
    with Watch(app) as watch:
        transfers.uploading.ok("POST", pause, {"reads": False})
        succeeded, kept = zip(*transfers.until_kept(small, tasks, FILES_EACH), strict=True)
    return {
        "success to kept, cold": {"median": round(statistics.median(cold), 2), "worst": round(max(cold), 2)},
        "success to kept, warm": {"median": round(percentile(warm, 0.5), 2), "worst": round(max(warm), 2)},
        "many small files": {
            "a second": round(len(kept) / (max(kept) - min(succeeded))),
            "processor ms each": round(1000 * watch.processor_seconds / len(kept), 1),
            **_costs(watch),
        },
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=2048, help="the size of the large file")
    parser.add_argument("--files", type=int, default=1000, help="how many small files come at once")
    parser.add_argument("--only", choices=["large", "small"])
    options, figures = parser.parse_args(), {}
    with (
        tempfile.TemporaryDirectory(prefix="longwatch-files-") as folder,
        FileProvider(folder) as provider,
        fastprovider.FastProvider() as other_provider,
        Installation(folder) as app,
    ):
        transfers, small = Transfers(app.start(), provider), Sample.write(Path(folder, "small"), SMALL)
        others = Stage(app, other_provider)
        others.define(EVERY_SECOND, **fastprovider.DEFINITION)
        for number in range(OTHER_TASKS):
            others.watch(f"other-{number}")
        if options.only != "small":
            figures |= large_file(app, transfers, small, Sample.write(Path(folder, "large"), options.mib * MIB))
        if options.only != "large":
            figures |= small_files(app, transfers, small, options.files)
    for name, values in figures.items():
        print(f"{name:<26}" + "; ".join(f"{key}: {value}" for key, value in values.items()))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
