import json
import subprocess
import sys

import pytest

from tests.benchmarks.chaos import sabotage


def test_a_short_chaos_run_breaks_no_promise():
    command = [sys.executable, "-m", "tests.benchmarks.chaos", "--tasks", "50", "--kills", "3"]
    command += ["--keep", "300"]  # or a busy machine would make this a test of speed
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    figures = json.loads(run.stdout.splitlines()[-1])
    assert figures["tasks"] >= 50 and figures["kills"] == 3 and figures["clicks"] > 0 and figures["faults"] > 0
    assert figures["files"] > 0 and figures["store"]["spoiled"] > 0
    assert figures["accepted_and_uncertain"]["listing"] == 0


@pytest.mark.parametrize("safeguard", sabotage.SAFEGUARDS)
def test_each_safeguard_can_still_be_taken_out(safeguard, tmp_path):
    sabotage.copy_without(safeguard, tmp_path)
    name, line, _ = sabotage.SAFEGUARDS[safeguard]
    assert line not in (tmp_path / "tasks_app" / name).read_text()
