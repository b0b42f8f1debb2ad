"""The forms for webhooks, channels and alerts, sent from a page that someone else's change has outdated."""

from django.utils import timezone

from tasks_app.models import Alert, Channel, Level, Webhook
from tests.integrations.receiver import subscribe
from tests.support.stamps import stamp_beside


def test_a_webhook_is_not_overwritten_or_deleted_unseen(world, person):
    subscribe(world)
    admin, url = person("admin"), Webhook.objects.get().url
    page = admin.get("/webhooks/ours/")
    world.token("client")
    subscribe(world, token="client", paused=True)
    form = {"url": f"{url}/new"}
    refused = admin.post("/webhooks/ours/", form | stamp_beside(page, "Address"))
    assert refused.status_code == 409
    assert all(text in refused.text for text in ("Saved now: Only those of client.", "Saved now: ticked.", form["url"]))
    admin.post("/webhooks/ours/delete/", stamp_beside(page, "/delete/"))
    assert Webhook.objects.values_list("url", "paused", "token__name").get() == (url, True, "client")
    assert admin.post("/webhooks/ours/", form | stamp_beside(refused, "Address")).status_code == 302
    admin.post("/webhooks/ours/delete/", stamp_beside(admin.get("/webhooks/ours/"), "/delete/"))
    assert not Webhook.objects.exists()


def test_a_second_click_does_not_drop_the_secret_that_the_receiver_still_uses(world, person):
    subscribe(world)
    admin, first = person("admin"), Webhook.objects.get().encrypted_secret
    form = stamp_beside(admin.get("/webhooks/ours/"), "New secret")
    admin.post("/webhooks/ours/rotate/", form)
    assert "has changed since" in admin.post("/webhooks/ours/rotate/", form, follow=True).text
    assert Webhook.objects.get().encrypted_old_secret == first


def test_a_channel_is_not_overwritten_or_deleted_unseen(world, person):
    admin, path = person("admin"), "/alerts/channels/pager/"
    admin.post("/alerts/channels/", {"name": "pager", "url": "json://127.0.0.1:9/", "least_level": Level.PERSON})
    page = admin.get(path)
    form = stamp_beside(page, "Apprise URL")
    assert admin.post(path, form | {"least_level": Level.NOTICE}).status_code == 302
    refused = admin.post(path, form | {"least_level": Level.URGENT})
    assert refused.status_code == 409 and "Saved now: Everything." in refused.text
    admin.post(f"{path}delete/", stamp_beside(page, "/delete/"))
    assert Channel.objects.get().least_level == Level.NOTICE
    admin.post(f"{path}delete/", stamp_beside(admin.get(path), "/delete/"))
    assert not Channel.objects.exists()


def test_an_alert_that_has_become_another_is_not_acknowledged_unseen(world, person):
    alert = Alert.objects.create(key="it", kind="webhook_failing", level=Level.NOTICE, opened_at=timezone.now())
    operator, path = person("operator"), f"/alerts/{alert.pk}/acknowledge/"
    form = stamp_beside(operator.get("/alerts/"), "Acknowledge")
    Alert.objects.update(kind="jobs_failing")
    operator.post(path, form)
    assert not Alert.objects.get().acknowledged_at
    Alert.objects.update(kind=alert.kind)
    operator.post(path, form)
    assert Alert.objects.get().acknowledged_by == "operator"


def test_ending_a_silence_says_if_another_covers_it_or_it_had_ended(world, person):
    first, second = (f"/alerts/silences/{world.ok('POST', '/silences', {'seconds': 60})['id']}/end/" for _ in range(2))
    operator = person("operator")
    assert "another one still covers" in operator.post(first, follow=True).text
    assert "had already ended" in operator.post(first, follow=True).text
    assert "The silence has ended." in operator.post(second, follow=True).text
