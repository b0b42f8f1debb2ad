"""The client's wheel, in a new environment with the oldest httpx that it allows. `make test-wheel` runs this."""

import json
import subprocess
import sys
import tomllib

from tests.client.setting import ROOT, environment_for, examples_in, give_a_film
from tests.files.samples import FILM
from tests.release.test_package import PROJECT
from tests.release.try_wheel import pip

CLIENT = tomllib.loads((ROOT / "client/pyproject.toml").read_text())["project"]
# Each line that is marked must be an error, and no other may be.
TYPED = """
from longwatch_client import AsyncClient, Client

name: str = Client().run("acme", {}, priority=1).paths[0].name
Client().run("acme", {}, priority="high")  # type: ignore[arg-type]
number: int = Client().wait("lw_1")  # type: ignore[assignment]
AsyncClient().get("lw_1")  # type: ignore[unused-coroutine]
"""


def test_the_wheel_works_with_httpx_alone(stage, tmp_path):
    def output_of(*command):
        environment = environment_for(stage.installation) | {"PYTHONPATH": ""}
        return subprocess.check_output(command, env=environment, cwd=tmp_path, text=True)

    (requirement,) = CLIENT["dependencies"]
    oldest = requirement.partition(",")[0].replace(">=", "==")
    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT / "client")
    pip(python, "install", oldest)
    before = {it["name"] for it in json.loads(output_of(python, "-m", "pip", "list", "--format=json"))}
    pip(python, "install", *tmp_path.glob("*.whl"))
    after = {it["name"] for it in json.loads(output_of(python, "-m", "pip", "list", "--format=json"))}
    assert oldest.startswith("httpx==") and after - before == {"longwatch-client"}
    assert CLIENT["version"] == PROJECT["version"]
    assert not CLIENT["scripts"].keys() & PROJECT["scripts"].keys()

    give_a_film(stage)
    (tmp_path / "sky.png").write_bytes(b"blue")
    for page in ("docs/client.md", "client/README.md"):  # which place the same order
        example = examples_in(page)[0].replace("acme", stage.name).replace("order-1042", stage.name)
        assert "out/kite.mp4" in output_of(python, "-c", example)
    (tmp_path / "prompts.txt").write_text("a kite")
    assert "1 succeeded" in output_of(tmp_path / "venv/bin/longwatch-batch", stage.name, "prompts.txt")
    assert [path.read_bytes() for path in tmp_path.glob("*/*.mp4")] == [FILM, FILM]
    assert len(stage.script.submits) == 2

    output_of(sys.executable, "-m", "mypy", "--strict", "--python-executable", python, "-c", TYPED)
