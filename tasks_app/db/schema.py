"""Which database is in use, which tables it has, and which migrations."""

from collections.abc import Collection
from typing import Any

from django.db import connection, connections, models
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader

from tasks_app.db.statements import execute, quoted

MIGRATIONS_TABLE = "django_migrations"

MigrationName = tuple[str, str]  # an app's label, and the migration's name


def database_settings() -> dict[str, Any]:
    """Returns the settings of the database in use, in the form that `use_database` takes."""
    return connections.settings["default"]


def use_database(database: dict[str, Any]) -> None:
    """Points this process's connection at another database."""
    connection.close()
    connections.settings["default"] = connections.configure_settings({"default": database})["default"]
    del connections["default"]


def table_names() -> set[str]:
    return set(connection.introspection.table_names())


def drop_tables(app_label: str) -> None:
    """Drops the tables of all installed apps, and any that older versions of this app had. It is for PostgreSQL."""
    installed = {MIGRATIONS_TABLE, *connection.introspection.django_table_names()}
    for table in table_names():
        if table in installed or table.startswith(f"{app_label}_"):
            execute(f"DROP TABLE {quoted(table)} CASCADE")


class Migrations:
    """The migrations that this version knows, and those that the database has applied."""

    def __init__(self, *, ask_database: bool = True) -> None:
        self._loader = MigrationLoader(connection if ask_database else None)
        self.known: set[MigrationName] = set(self._loader.graph.nodes)
        self.applied: set[MigrationName] = set(self._loader.applied_migrations or ())

    def models_after(self, names: Collection[MigrationName]) -> list[type[models.Model]]:
        """Returns the models that have a table, as these migrations leave them."""
        apps = self._loader.project_state(list(names)).apps
        everything = apps.get_models(include_auto_created=True)
        return [model for model in everything if model._meta.managed and not model._meta.proxy]


def apply_only(names: list[MigrationName]) -> None:
    """Applies these migrations to an empty database. Unlike the command, this adds no rows and no search index."""
    executor = MigrationExecutor(connection)
    everything = executor.migration_plan(executor.loader.graph.leaf_nodes(), clean_start=True)
    plan = [(step, backwards) for step, backwards in everything if (step.app_label, step.name) in names]
    executor.migrate(names, plan)
