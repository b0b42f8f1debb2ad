from datetime import datetime
from typing import Literal

import ninja
from django.conf import settings
from ninja import Query, Router
from pydantic import BaseModel, Field

from tasks_app.api.base import ERRORS, ApiRequest, Page, Paging, RowId, Strict, TokenAuth
from tasks_app.models import Alert, Level
from tasks_app.notify.alerts import manage
from tasks_app.notify.alerts.kinds import KINDS, path_of, title_of
from tasks_app.rules.roles import Role

router = Router(tags=["alerts"], auth=TokenAuth(Role.OPERATOR))
_ADMIN = TokenAuth(Role.ADMIN)

LevelName = Literal["notice", "person", "urgent"]


class AlertFilter(Paging):
    resolved: bool = Field(False, description="The closed ones instead.")


class AlertObject(BaseModel):
    id: int
    kind: str = Field(description=", ".join(KINDS))
    level: str = Field(description="notice, person, urgent")
    title: str
    detail: str
    provider: str | None
    task_count: int
    link: str
    demo: bool
    opened_at: datetime
    resolved_at: datetime | None
    acknowledged_by: str | None


class SilenceBody(Strict):
    seconds: float
    kind: str = Field("", description="Without it, every kind.")
    provider: str = Field("", description="Without it, every provider, and the poller too.")
    reason: str = ""


class SilenceObject(BaseModel):
    id: int
    until: datetime


class ChannelBody(Strict):
    url: str = Field("", description="An Apprise URL. Write-only. Left out, the stored one stays.")
    least_level: LevelName = "person"


class ChannelObject(BaseModel):
    name: str
    service: str
    least_level: LevelName


@router.get("/alerts", response={200: Page[AlertObject], **ERRORS}, summary="List open alerts, newest first")
def list_alerts(request: ApiRequest, filters: Query[AlertFilter]) -> Page[AlertObject]:
    alerts = Alert.objects.filter(resolved_at__isnull=not filters.resolved).select_related("provider")
    return filters.of(alerts, _present, newest_first=True)


@router.post("/alerts/{id}/acknowledge", response={200: AlertObject, **ERRORS}, summary="Say that someone is on it")
def acknowledge_alert(request: ApiRequest, id: RowId) -> AlertObject:
    return _present(manage.acknowledge(request.auth, id))


@router.post("/silences", response={201: SilenceObject, **ERRORS}, summary="Send no alerts for a while")
def create_silence(request: ApiRequest, body: SilenceBody) -> ninja.Status[SilenceObject]:
    silence = manage.silence(request.auth, **dict(body))
    return ninja.Status(201, SilenceObject(id=silence.pk, until=silence.until))


@router.delete("/silences/{id}", response={204: None, **ERRORS}, summary="End a silence")
def end_silence(request: ApiRequest, id: RowId) -> ninja.Status[None]:
    manage.end_silence(request.auth, id)
    return ninja.Status(204, None)


@router.put(
    "/channels/{name}",
    response={200: ChannelObject, 201: ChannelObject, **ERRORS},
    summary="Store where alerts go",
    auth=_ADMIN,
)
def put_channel(request: ApiRequest, name: str, body: ChannelBody) -> ninja.Status[ChannelObject]:
    channel, created = manage.save_channel(request.auth, name, body.url, Level[body.least_level.upper()])
    stored = ChannelObject(name=channel.name, service=channel.service, least_level=body.least_level)
    return ninja.Status(201 if created else 200, stored)


@router.delete("/channels/{name}", response={204: None, **ERRORS}, summary="Delete a channel", auth=_ADMIN)
def delete_channel(request: ApiRequest, name: str) -> ninja.Status[None]:
    manage.delete_channel(request.auth, name)
    return ninja.Status(204, None)


def _present(alert: Alert) -> AlertObject:
    return AlertObject(
        id=alert.pk,
        kind=alert.kind,
        level=Level(alert.level).name.lower(),
        title=title_of(alert),
        detail=alert.detail,
        provider=alert.provider.name if alert.provider else None,
        task_count=alert.tasks,
        link=settings.SITE_URL + path_of(alert),
        demo=bool(alert.provider and alert.provider.sandboxed),
        opened_at=alert.opened_at,
        resolved_at=alert.resolved_at,
        acknowledged_by=alert.acknowledged_by or None,
    )
