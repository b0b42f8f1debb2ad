"""The examples in docs/api.md, and the bot in docs/client.md, run as they stand."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.client.setting import environment_for, examples_in
from tests.support.machine import program
from tests.support.script import RESULT, fails, says, succeeds

MANUAL = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
BOT, CURL = (re.search(rf"```{language}\n(.*?)```", MANUAL, re.S)[1] for language in ("python", "sh"))
CLIENT_BOT = examples_in("docs/client.md")[1]


@pytest.fixture(params=[BOT, CLIENT_BOT], ids=["http", "client"])
def bot(stage, request):
    started = []

    def start():
        settings = environment_for(stage.installation) | {"PROVIDER": stage.name}
        command = [sys.executable, "-c", request.param, f"chat-{stage.name}", "a red kite"]
        started.append(subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, text=True))
        return started[-1].stdout

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_the_bot_is_under_40_lines_and_under_20_with_the_client():
    assert len(BOT.splitlines()) < 40
    assert len(CLIENT_BOT.splitlines()) < 20


def test_the_bot_tells_late_from_unknown_and_then_gives_the_result(stage, bot):
    stage.define({"deadline": 1, "read_timeout": 0.9, "follow_up_interval": 0.3})
    stage.script.job(1, says("running"))
    said = bot()
    assert "still processing, check later or contact support" in said.readline()
    stage.script.job(1, says("thinking"))
    assert "status unknown, the raw value is recorded, do not submit again" in said.readline()
    stage.script.job(1, succeeds())
    assert said.read() == f"Here it is: {RESULT}\n"


def test_the_bot_reports_a_failure_and_finds_the_resubmitted_result_without_paying_again(stage, bot):
    stage.define()
    stage.script.job(1, fails())
    stage.script.job(2, says("running"), succeeds())
    task = re.fullmatch(r"Task (\w+) has failed.\n", bot().read())[1]
    stage.act(task, "resubmit")
    assert bot().read() == f"Here it is: {RESULT}\n"
    assert len(stage.script.submits) == 2


def test_the_curl_commands_work(stage):
    installation = stage.installation
    stage.define()
    stage.script.job(1, succeeds())
    path = os.pathsep.join([str(Path(sys.executable).parent), str(Path(program("curl")).parent), os.defpath])
    script = (
        CURL.replace("http://127.0.0.1:8000", installation.url)
        .replace("demo-images", stage.name)
        .replace("}'\n", "}' | tee task.json\n")
        .replace("TASK_ID", "$(grep -o 'lw_[0-9a-f]*' task.json | head -1)")
        .replace("\ncurl", "\necho; curl")
    )
    environment = installation.environment | {"PATH": path, "no_proxy": "*"}
    output = subprocess.check_output(["sh", "-ec", script], env=environment, cwd=installation.folder, text=True)
    created, ended, feed = map(json.loads, output.strip().splitlines())
    assert (ended["id"], ended["result"]) == (created["id"], RESULT)
    assert [event["type"] for event in feed["items"]] == ["task.created", "task.queued", "task.succeeded"]
