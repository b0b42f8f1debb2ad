import pytest
from click.testing import CliRunner

from dashboard.cli import main
from dashboard.commands import config


@pytest.fixture
def cli(world, monkeypatch, tmp_path):
    monkeypatch.setattr(config, "open_installation", lambda: None)
    monkeypatch.chdir(tmp_path)

    def run(command, content=None, stdin=None, code=0):
        if content is not None:
            (tmp_path / "my.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        arguments = [*command.split(), *([] if content is None else ["my.toml"])]
        result = CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return run
