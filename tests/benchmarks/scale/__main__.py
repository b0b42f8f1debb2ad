"""python -m tests.benchmarks.scale crowd | sockets | history | spend | upkeep"""

import argparse
import json
import tempfile

from tests.benchmarks.scale import crowd, history, sockets, spend, upkeep
from tests.support.installation import Installation

DEFAULTS = {
    crowd: {"tasks": 50_000, "minutes": 20},
    sockets: {"browsers": 200, "seconds": 30},
    history: {"tasks": 1_000_000, "seconds": 6},
    spend: {"charges": 1_000_000, "days": 365},
    upkeep: {"tasks": 100_000, "seconds": 30},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for module, defaults in DEFAULTS.items():
        command = commands.add_parser(module.__name__.rpartition(".")[2], help=module.__doc__)
        command.set_defaults(run=module.run)
        for name, default in defaults.items():
            command.add_argument(f"--{name}", type=int, default=default)
    parser.set_defaults(folder=None)
    for name in ("history", "spend"):
        commands.choices[name].add_argument("--folder", help="keep the SQLite installation here, for the next run")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="longwatch-scale-") as folder,
        Installation(options.folder or folder) as app,
    ):
        print(json.dumps({"database": "postgresql" if app.on_postgres else "sqlite", **options.run(app, options)}))


if __name__ == "__main__":
    main()
