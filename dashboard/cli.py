"""The `longwatch` command, which gathers those in `commands`."""

import atexit
import gc
from typing import Any

import click

from dashboard.commands import access, check, config, demo, files, keys, running, upkeep
from tasks_app.common.errors import Problem


class _Longwatch(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """Lists the commands in the order below, which starts with what a new user needs."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Problem as problem:
            raise click.ClickException(problem.message) from None


@click.group(
    "longwatch",
    cls=_Longwatch,
    commands=[
        running.serve,
        running.web,
        running.worker,
        check.check,
        access.user,
        access.token,
        config.config,
        config.provider,
        config.preset,
        demo.demo,
        files.files,
        keys.key,
        upkeep.backup,
        upkeep.restore,
        upkeep.move_to_postgres,
        upkeep.compact,
    ],
    epilog="Settings are LONGWATCH_* environment variables, such as LONGWATCH_DATA_DIR. None is required.",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="longwatch", message="%(prog)s %(version)s")
def main() -> None:
    """Submit, poll and safely retry long-running tasks at other people's APIs."""
    # A command is mostly imports, and collecting garbage among them and at the exit would be a quarter of its time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
