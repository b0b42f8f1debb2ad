"""The wheel, in a new virtual environment and an empty folder. pip takes a minute, so `make test-wheel` runs this."""

import re
import socket
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.release.test_package import PROJECT, ROOT
from tests.support import installation
from tests.support.installation import Installation, Stage
from tests.support.machine import wait_for
from tests.support.script import succeeds

SHIPPED = ("dashboard", "tasks_app", "templates", "static")


def pip(python, *arguments):
    subprocess.run([python, "-m", "pip", "--quiet", *arguments], check=True)


def files_in(*folders):
    return {path: path.stat().st_mtime_ns for folder in folders for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def venv(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    pip(folder / "bin/python", "install", "--constraint", ROOT / "constraints.txt", wheel)
    return folder


@pytest.fixture
def app(venv, tmp_path, monkeypatch):
    """With a home and a temporary folder of its own, which must stay as empty as the rest."""
    monkeypatch.setattr(installation, "COMMAND", str(venv / "bin/longwatch"))
    home, temporary, work = folders = [tmp_path / name for name in ("home", "tmp", "work")]
    for folder in folders:
        folder.mkdir()
    before = files_in(venv)
    with Installation(work, LONGWATCH_DATABASE_URL="") as mine:
        mine.environment = {"HOME": str(home), "TMPDIR": str(temporary), "LONGWATCH_DATA_DIR": str(work / "data")}
        yield mine
    assert files_in(venv, home, temporary) == before
    assert {path.name for path in work.iterdir()} <= {"data", "log"}


def open_files(app):
    """With those that have no name, as temporary files do."""
    for process in app.processes():
        for link in Path(f"/proc/{process.pid}/fd").glob("*"):
            with suppress(FileNotFoundError):
                yield str(link.readlink())


def test_the_wheel_holds_every_file_of_the_product_and_no_other(wheel):
    source = {str(path.relative_to(ROOT)) for name in SHIPPED for path in (ROOT / name).rglob("*") if path.is_file()}
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert shipped == {name for name in source if "__pycache__" not in name}


def test_help_the_version_and_the_presets_need_no_data_folder(app):
    assert app.cli("--version").stdout == f"longwatch {PROJECT['version']}\n"
    assert "serve" in app.cli("--help").stdout
    assert "[providers.hiapi" in app.cli("preset", "show", "hiapi").stdout
    assert not list(app.folder.iterdir())


def test_a_first_start_leads_to_a_finished_task_with_styles_translations_and_presets(app, server):
    http = app.start("--demo").http
    (password,) = re.findall(r"shown only this once: (\S+)", app.log())
    form = {"username": "admin", "password": password}
    token = http.get("/login/").cookies["longwatch_csrf"]
    assert http.post("/login/", data=form | {"csrfmiddlewaretoken": token}).status_code == 302

    stage = Stage(app, server)
    stage.until(task := stage.play(succeeds()), status="succeeded")
    pages = [http.get(path) for path in ("/", f"/tasks/{task}/", "/providers/-/new/", "/checklist/", "/api/v1/docs")]
    assert [page.status_code for page in pages] == [200] * 5
    assert "Replicate" in pages[2].text
    assets = {path for page in pages for path in re.findall(r'"(/static/[^"]+)"', page.text)}
    assert {Path(path).suffix for path in assets} >= {".css", ".js", ".svg"}
    assert {http.get(path).status_code for path in assets} == {200}
    assert "tarea" in pages[1].text

    app.process.terminate()
    assert app.process.wait(20) == 0 and "Traceback" not in app.log()


def test_even_a_large_request_is_kept_in_the_data_folder(app):
    app.start()
    head = f"POST /api/v1/tasks HTTP/1.1\r\nHost: localhost\r\nContent-Length: {8_000_000}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", app.port)) as upload:
        upload.sendall(head.encode() + b" " * 4_000_000)
        wait_for(lambda: any(name.startswith(f"{app.folder}/data/tmp/") for name in open_files(app)), "its file")
        elsewhere = {name for name in open_files(app) if name.startswith("/") and str(app.folder) not in name}
    # /dev/shm is the memory that the cluster's processes share.
    assert not [name for name in elsewhere if not name.startswith(("/dev/", "/proc/"))]
