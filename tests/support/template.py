"""An installation's first seconds, done once for the whole run: the migration, the tokens and the passwords' hashes."""

import fcntl
import json
import os
import shutil

from dashboard.commands.startup import open_installation
from tasks_app.rules.roles import COMMAND_LINE, STAFF_ROLES, Role
from tests.support.installation import PASSWORD, Installation, person_name
from tests.support.postgres import new_database

_DATABASE = "LONGWATCH_DATABASE_URL"


class Template:
    """Several pytest workers may name one folder, and the first of them fills it."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self._data, record = folder / "data", folder / "template.json"
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not record.exists():
                with Installation(folder) as original:
                    tokens = json.loads(original.python("-m", __name__))
                    record.write_text(json.dumps([original.environment.get(_DATABASE), tokens]))
        self._database, self._tokens = json.loads(record.read_text())

    def copy_to(self, folder):
        """An installation that is not started, with a token and a person of each role."""
        shutil.copytree(self._data, folder / "data")
        database = {_DATABASE: new_database(os.environ[_DATABASE], like=self._database)} if self._database else {}
        copy = Installation(folder, **database)
        copy.tokens.update(self._tokens)
        copy.people.update(map(person_name, STAFF_ROLES))
        return copy


def _fill():
    open_installation()
    from tasks_app.accounts import tokens, users

    for role in STAFF_ROLES:
        users.create_user(COMMAND_LINE, person_name(role), role, PASSWORD)
    return {role: tokens.create_token(COMMAND_LINE, role, role)[1] for role in Role}


if __name__ == "__main__":
    print(json.dumps(_fill()))
