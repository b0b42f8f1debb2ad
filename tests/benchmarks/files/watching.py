"""What a transfer costs the rest of an installation."""

import contextlib
import threading
import time

import psutil

from tests.benchmarks.scale.measures import Lateness, percentile

_LOOK_AT_MEMORY_EVERY, _LOOK_AT_READS_EVERY = 0.02, 0.3


class Watch:
    """For the length of a `with`: the peak memory and the processor time of each process, and how late reads are."""

    def __init__(self, app):
        self._processes, self._lateness = app.processes(), Lateness(app)
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._look)
        self.peaks = memory_of(self._processes)

    def __enter__(self):
        self._before = self._processor_seconds()
        self._thread.start()
        return self

    def __exit__(self, *error):
        self.processor_seconds = self._processor_seconds() - self._before
        time.sleep(2 * _LOOK_AT_READS_EVERY)  # for a read that was held up to the very end
        self._ended.set()
        self._thread.join()

    def late(self, share):
        return percentile(self._lateness.seconds or [0], share)

    def _processor_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self._processes if process.is_running())

    def _look(self):
        looked_at = time.monotonic()
        while not self._ended.wait(_LOOK_AT_MEMORY_EVERY):
            for process, size in memory_of(self._processes).items():
                self.peaks[process] = max(size, self.peaks.get(process, 0))
            if time.monotonic() - looked_at > _LOOK_AT_READS_EVERY:
                looked_at = time.monotonic()
                self._lateness.look()


def memory_of(processes):
    """The resident bytes of each that still runs. Those that are started on demand may have left."""
    sizes = {}
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            sizes[process] = process.memory_info().rss
    return sizes
