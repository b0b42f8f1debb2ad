"""Raw SQL, asking which database this is, and Django's private APIs are for `tasks_app/db` alone."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

ATTRIBUTES = {"vendor", "__dict__", "adding", "fields_cache", "sql_with_params", "has_filters", "get_compiler"}
METHODS = {"raw", "extra", "executemany", "as_sql", "as_sqlite", "as_postgresql"}
NAMES = {"RawSQL", "sqlite3", "psycopg"}
MODULES = ("django.db.backends.", "django.db.migrations.", "django.db.models.sql", "tasks_app.db.statements")
DOCUMENTED = {"_meta", "_default_manager", "_base_manager", "_asdict", "_fields", "_make", "_replace", "_exit"}


def belongs_in_db(node):
    match node:
        case ast.Attribute(value=ast.Name("connection"), attr=name):
            return name != "close"
        case ast.Attribute(value=ast.Name("self" | "cls"), attr=name):
            return name == "_raw_delete"
        case ast.Attribute(attr=name):
            is_private = name.startswith("_") and not name.endswith("__") and name not in DOCUMENTED
            return is_private or name in ATTRIBUTES
        case ast.Call(func=ast.Attribute(attr=name)) | ast.FunctionDef(name=name):
            return name in METHODS
        case ast.alias(name=name):
            return name in NAMES
        case ast.ImportFrom(module=str(module)):
            return module.startswith(MODULES) and module != "django.db.backends.signals"
    return False


def lines_that_belong_in_db(source):
    return sorted({node.lineno for node in ast.walk(ast.parse(source)) if belongs_in_db(node)})


def test_no_other_package_goes_around_the_orm():
    files = [*ROOT.glob("dashboard/**/*.py"), *ROOT.glob("tasks_app/**/*.py")]
    outside = [file for file in files if file.parent.name not in ("db", "migrations")]
    found = [
        f"{file.relative_to(ROOT)}:{line}" for file in outside for line in lines_that_belong_in_db(file.read_text())
    ]
    assert outside and found == []


@pytest.mark.parametrize(
    "source",
    [
        "connection.cursor()",
        "connections['default'].vendor",
        "task._state",
        "self._state.adding",
        "task.__dict__",
        "tasks._raw_delete('default')",
        "Task.objects.raw('SELECT 1')",
        "from django.db.models.expressions import RawSQL",
        "from django.db.migrations.loader import MigrationLoader",
    ],
)
def test_the_check_sees_each_way_around(source):
    assert lines_that_belong_in_db(source) == [1]
