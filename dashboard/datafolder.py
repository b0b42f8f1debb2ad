"""The one folder that Longwatch writes to, and the key that is generated in it."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path

import platformdirs


def data_folder() -> Path:
    named = os.environ.get("LONGWATCH_DATA_DIR", "").strip()
    folder = Path(named or platformdirs.user_data_dir("longwatch")).expanduser().resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def secret_key(folder: Path) -> str:
    path = folder / "secret.key"
    if not path.exists():
        # Linked into place whole, so that two first starts at once agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft, contextlib.suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()


def private_file(path: Path) -> Path:
    """SQLite would create the file readable by everyone, and gives its side files the same mode."""
    if not path.exists():
        path.touch(mode=0o600)
    return path
