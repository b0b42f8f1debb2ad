"""The API's calls that manage webhooks and their deliveries."""

from datetime import datetime
from typing import Annotated, Any

import ninja
from ninja import Query, Router
from pydantic import BaseModel, Field, model_validator

from tasks_app.api.base import ERRORS, ApiRequest, Page, Paging, RowId, Strict, TokenAuth
from tasks_app.common.encryption import decrypt
from tasks_app.common.errors import Invalid
from tasks_app.common.text import trimmed
from tasks_app.models import Delivery, Webhook
from tasks_app.notify.webhooks import manage
from tasks_app.notify.webhooks.message import Try, message_id
from tasks_app.rules.roles import Role

router = Router(tags=["webhooks"], auth=TokenAuth(Role.ADMIN))


class WebhookSettings(BaseModel):
    url: str
    types: list[str] = Field([], description="Only these types of event. Empty means all.")
    token: str | None = Field(
        None, description="The name of a client token: only its tasks. Null means everyone's. Left out, it stays."
    )
    paused: bool = Field(False, description="Events wait until it is resumed.")
    omit_large: bool = Field(False, description="Always refer to a result or an error over 64 KiB, and never send it.")


class WebhookObject(WebhookSettings):
    name: str
    suspended: bool = Field(description="Its token is revoked or has expired, so events wait until that is renewed.")
    stopped_at: datetime | None = Field(description="When its receiver answered 410, which paused it.")
    delivered_at: datetime | None
    failing_since: datetime | None


class WebhookWithSecret(WebhookObject):
    secret: str


class WebhookBody(WebhookSettings, Strict):
    @model_validator(mode="before")
    @classmethod
    def _without_what_is_read_only(cls, body: dict[str, Any]) -> dict[str, Any]:
        """Drops the read-only keys, so that what a GET gave can be edited and sent back whole."""
        read_only = WebhookObject.model_fields.keys() - cls.model_fields.keys()
        return {key: value for key, value in body.items() if key not in read_only}


class DeliveryObject(BaseModel):
    id: int
    message_id: str = Field(description="The `webhook-id` header.")
    event_id: int
    event_type: str
    task_id: str
    state: Delivery.State
    next_try_at: datetime | None
    tries: list[Try]


class DeliveryFilter(Paging):
    state: Delivery.State | None = None


class Replay(Strict):
    delivery_id: Annotated[RowId | None, Field(description="Without it, all that have not arrived.")] = None


class Replayed(BaseModel):
    replayed: int


@router.get("/webhooks", response={200: Page[WebhookObject], **ERRORS}, summary="List webhooks")
def list_webhooks(request: ApiRequest, paging: Query[Paging]) -> Page[WebhookObject]:
    return paging.of(Webhook.objects.select_related("token"), _present)


@router.put(
    "/webhooks/{name}", response={200: WebhookWithSecret, 201: WebhookWithSecret, **ERRORS}, summary="Store a webhook"
)
def put_webhook(request: ApiRequest, name: str, body: WebhookBody) -> ninja.Status[WebhookWithSecret]:
    if body.token is not None and not trimmed(body.token):  # as from a script's variable that was never set
        raise Invalid({"token": "is empty: name a client token, or give null for everyone's tasks"})
    token = (body.token or "") if "token" in body.model_fields_set else None
    webhook, created = manage.save(
        request.auth, name, body.url, body.types, token, paused=body.paused, omit_large=body.omit_large
    )
    return ninja.Status(201 if created else 200, _with_secret(webhook))


@router.get("/webhooks/{name}", response={200: WebhookObject, **ERRORS}, summary="Get a webhook")
def get_webhook(request: ApiRequest, name: str) -> WebhookObject:
    return _present(manage.named(request.auth, name))


@router.delete("/webhooks/{name}", response={204: None, **ERRORS}, summary="Delete a webhook and its log")
def delete_webhook(request: ApiRequest, name: str) -> ninja.Status[None]:
    manage.delete(request.auth, name)
    return ninja.Status(204, None)


@router.post("/webhooks/{name}/rotate", response={200: WebhookWithSecret, **ERRORS}, summary="Replace its secret")
def rotate_webhook_secret(request: ApiRequest, name: str) -> WebhookWithSecret:
    """The old secret signs too, for a day."""
    return _with_secret(manage.rotate_secret(request.auth, name))


@router.get(
    "/webhooks/{name}/deliveries", response={200: Page[DeliveryObject], **ERRORS}, summary="Its log, newest first"
)
def list_deliveries(request: ApiRequest, name: str, filters: Query[DeliveryFilter]) -> Page[DeliveryObject]:
    def present(delivery: Delivery) -> DeliveryObject:
        event = delivery.event
        return DeliveryObject(
            id=delivery.pk,
            message_id=message_id(event.task.uid, event.pk),
            event_id=event.pk,
            event_type=event.type,
            task_id=event.task.uid,
            state=Delivery.State(delivery.state),
            next_try_at=delivery.due_at,
            tries=delivery.log,
        )

    return filters.of(manage.log_of(manage.named(request.auth, name), filters.state or ""), present, newest_first=True)


@router.post("/webhooks/{name}/replay", response={200: Replayed, **ERRORS}, summary="Send deliveries again")
def replay_deliveries(request: ApiRequest, name: str, body: Replay = Replay()) -> Replayed:  # noqa: B008
    return Replayed(replayed=manage.replay(request.auth, name, body.delivery_id))


def _present(webhook: Webhook) -> WebhookObject:
    stored = {name: getattr(webhook, name) for name in WebhookObject.model_fields}
    return WebhookObject(**stored | {"token": webhook.token.name if webhook.token else None})


def _with_secret(webhook: Webhook) -> WebhookWithSecret:
    return WebhookWithSecret(**dict(_present(webhook)), secret=decrypt(webhook.encrypted_secret))
