from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate


class TasksConfig(AppConfig):
    name = "tasks_app"

    def ready(self) -> None:
        from tasks_app.accounts import logins
        from tasks_app.db import oversize, postgresql, wal, write_lock
        from tasks_app.models import clock
        from tasks_app.net import socket_guard

        if settings.PROXY:
            socket_guard.route_libraries_through_the_proxy()
        logins.start_recording()
        connection_created.connect(wal.take_over_checkpoints)
        connection_created.connect(write_lock.try_often)  # afterwards, so that it covers a checkpoint's wait too
        connection_created.connect(postgresql.set_up_session)
        connection_created.connect(clock.synchronise)
        connection_created.connect(oversize.report_as_data_errors)
        post_migrate.connect(_add_built_in_profiles, sender=self)
        post_migrate.connect(_add_search_index, sender=self)


def _add_built_in_profiles(using: str, plan: Any = None, **signal: Any) -> None:
    from tasks_app.config.saving import add_built_in_profiles

    if not any(backwards for _, backwards in plan or ()):
        add_built_in_profiles()


def _add_search_index(**signal: Any) -> None:
    from tasks_app.db.searchindex import SearchIndex
    from tasks_app.models import SearchKey

    SearchIndex(SearchKey).install()
