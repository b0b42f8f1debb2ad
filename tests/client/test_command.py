"""`longwatch-batch` against a real Longwatch."""

import csv
import json
import os
import pty
import signal
import subprocess
import sys
from functools import partial

import openpyxl
import pytest

from longwatch_client.batch.command import main
from tests.client.setting import environment_for, give_a_film
from tests.files.samples import FILM, gives
from tests.support.machine import wait_for
from tests.support.script import fails, says

pytestmark = pytest.mark.usefixtures("configured")


def results_in(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]


def test_after_ctrl_c_a_crash_or_an_edit_no_row_is_paid_for_twice(stage, tmp_path):
    give_a_film(stage)
    stage.script.job(2, says("running"))
    prompts, out = tmp_path / "prompts.txt", tmp_path / "prompts-results"
    prompts.write_text("\ufeffa kite\r\n\r\na kite\r\n=1+1, a boat\r\n")
    arguments = [stage.name, str(prompts), "--set", "image.size=512"]

    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "longwatch_client.batch.command", *arguments]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
    options = {"env": environment_for(stage.installation), "stderr": terminal, "preexec_fn": heed_ctrl_c}
    with subprocess.Popen(command, **options) as process:
        os.close(terminal)
        shown = bytearray()
        try:
            wait_for(lambda: shown.extend(os.read(screen, 65536)) or b"] 2/3" in shown, lambda: shown)
        finally:
            process.send_signal(signal.SIGINT)
    os.close(screen)
    assert process.returncode == 130
    assert sorted(row["outcome"] for row in results_in(out)) == ["running", "succeeded", "succeeded"]

    # As a crash leaves it, between sending the batch and hearing of it.
    journal = json.loads((out / "journal.json").read_text())
    items = [{"input": row["input"], "reference": None} for row in results_in(out)]
    journal["submissions"][0] |= {"batch_id": None, "order": {"provider": stage.name, "items": items}}
    (out / "journal.json").write_text(json.dumps(journal))
    stage.script.job(2, fails())
    assert main(arguments) == 1

    (failed,) = (row for row in results_in(out) if row["outcome"] == "failed")
    stage.act(failed["task_id"], "resubmit")
    (out / "journal.json").unlink()
    assert main(arguments) == 0
    assert len(stage.script.submits) == 4

    prompts.write_text("a new one\na kite\na kite\n=1+1, a boat")
    assert main(arguments) == 0
    assert [submit.json for submit in stage.script.submits[4:]] == [{"prompt": "a new one", "image": {"size": 512}}]
    assert [row["files"] for row in results_in(out)] == [[f"000{number}-kite.mp4"] for number in (4, 1, 2, 3)]
    assert [path.read_bytes() for path in out.glob("*.mp4")] == [FILM] * 4


def test_longwatch_reads_tables_and_each_row_gets_its_own_result(stage, tmp_path, capsys):
    stage.define(cost={"prices": {"*": 0.25}})
    for number in (1, 2):
        stage.script.job(number, lambda read, n=number: gives(f"={stage.script.submits[n - 1].json['prompt']}"))
    table, workbook, lines = (tmp_path / f"prompts.{form}" for form in ("csv", "xlsx", "jsonl"))
    table.write_text("reference;prompt;image.size\n007;a kite;512\nB;a boat;64\n")
    assert main([stage.name, str(table)]) == 0
    with (tmp_path / "prompts-results/results.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["reference"], row["result"]) for row in csv.DictReader(file)]
    assert rows == [("007", "'=a kite"), ("B", "'=a boat")]

    book = openpyxl.Workbook()
    for row in (["reference", "prompt", "image.size"], ["007", "a kite", 512], ["C", "a train", 64]):
        book.active.append(row)
    book.save(workbook)
    assert main([stage.name, str(workbook), "--dry-run"]) == 0
    assert "1 of 2 rows would be submitted. The estimate is 0.25" in capsys.readouterr().out

    # Were the column now read as text, the two rows that have been paid for would look new.
    table.write_text(table.read_text() + "D;a car;large\n")
    assert main([stage.name, str(table)]) == 2
    assert "line 4" in capsys.readouterr().err.lower()

    lines.write_text('{"prompt": "a kite"}\n{"prompt": \n')
    assert main([stage.name, str(lines)]) == 2
    assert "line 2" in capsys.readouterr().err.lower()
    assert len(stage.script.submits) == 2


def test_a_setting_can_decide_the_price_of_a_tables_rows_under_a_budget(stage, tmp_path, capsys):
    stage.define(cost={"by": "input.model", "prices": {"hd": 2}, "budget": "5/day"})
    (table := tmp_path / "prompts.csv").write_text("prompt\na kite\na boat\n")
    assert main([stage.name, str(table), "--set", "model=hd", "--dry-run"]) == 0
    assert "The estimate is 4" in capsys.readouterr().out
    assert main([stage.name, str(table), "--dry-run"]) == 2
