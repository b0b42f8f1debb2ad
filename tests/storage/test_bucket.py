"""The setting, and files in a real S3 server."""

import random
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured

from dashboard.commands import check
from tasks_app.models import Blob, Erasure, Job
from tasks_app.storage import backend, blobs, locations, machines
from tasks_app.storage.locations import BucketLocation, location_in
from tests.files.samples import FILM, download, film, gives, kept_task
from tests.storage.helpers import on_disk, with_a_file
from tests.support import s3
from tests.support.installation import Stage
from tests.support.script import Answer
from tests.upkeep.test_erasure import erase

LARGE = random.Random(0).randbytes(2**20) * 40  # three parts


@pytest.mark.parametrize(
    ("typed", "location"),
    [
        (" ", None),
        ("/mnt/files/", Path("/mnt/files")),
        ("file:///mnt/my%20files", Path("/mnt/my files")),
        ("s3://films\n", BucketLocation("films")),
        ("S3://id:a/b+c@d?e@films//a/b/", BucketLocation("films", "a/b", key_id="id", secret="a/b+c@d?e")),
        ("s3://id:a%2Fb@films?region=auto", BucketLocation("films", region="auto", key_id="id", secret="a/b")),
        ("s3://films?endpoint=S3.example.com/", BucketLocation("films", endpoint="https://s3.example.com")),
    ],
)
def test_the_setting_as_people_type_it(typed, location):
    assert location_in(typed) == location
    assert "a/b+" not in f"{location} {location!r}"


@pytest.mark.parametrize(
    ("typed", "fault"),
    [
        ("https://id:hunter2@films", "must be s3://"),
        ("hunter2/files", "whole path"),
        ("s3://id:hunter2", "must name a bucket"),
        ("s3://hunter2@films", "both parts"),
        ("s3://id:hunter2 @films", "no spaces"),
        ("s3://films?secret=hunter2", "only the options"),
        ("s3://films?endpoint=http://id:hunter2@example.com", "none in its endpoint"),
        ("s3://id:hunter2@films/../a", "prefix"),
        ("s3://id:hunter2@films?endpoint=ftp://a", "endpoint"),
        ("s3://id:hunter2@films?endpoint=http://a:port", "endpoint"),
        ("s3://id:hunter2@films?region=eu west", "region"),
    ],
)
def test_a_wrong_setting_is_explained_and_never_quoted(typed, fault):
    with pytest.raises(ImproperlyConfigured, match=f"LONGWATCH_FILES_URL .*{fault}") as raised:
        location_in(typed)
    assert "hunter2" not in str(raised.value)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(locations, "find_spec", lambda name: None)
    with pytest.raises(ImproperlyConfigured, match=r"\[s3\] extra"):
        location_in("s3://films")


def test_files_go_in_and_come_out_with_the_real_processes(ready_installation, server, spare_bucket):
    ready_installation.environment |= s3.ENVIRONMENT | {"LONGWATCH_FILES_URL": spare_bucket.url}
    stage = Stage(ready_installation.start(), server)
    server.on("POST /files", Answer(200, {"id": "file-1"}))
    server.on("GET /files/out", film())
    server.job(1, gives("/files/out"))
    stage.define(files={"links": "result", "paths": ["/files/*"]}, upload={"url": "/files", "value": "body.id"})
    task = stage.submit({"clip": stage.upload("kite.mp4", LARGE, "video/mp4")})
    stage.until(task, status="succeeded")
    assert stage.api("GET", f"/tasks/{task}/files/0").content == FILM
    assert stage.api("GET", f"/tasks/{task}/files/0", headers={"Range": "bytes=-10"}).content == FILM[-10:]
    assert server.to("POST /files")[0].content == LARGE and spare_bucket.files() == sorted([FILM, LARGE])
    assert on_disk(ready_installation.folder / "data" / "files") == []
    assert ready_installation.query("SELECT trouble FROM tasks_app_machine") == [("",)]
    assert s3.SECRET not in ready_installation.log() and s3.KEY_ID not in ready_installation.log()


def test_only_a_range_is_fetched_and_a_dropped_connection_is_resumed(world, store, bucket):
    task = kept_task(world, store, Answer(200, LARGE))
    bucket.bytes_given = 0
    assert download(world, task, headers={"Range": "bytes=20000000-20000999"}).getvalue() == LARGE[20000000:20001000]
    assert bucket.bytes_given < 5000
    with blobs.reader_of(Blob.objects.get()) as file:
        start = file.read(1000)
        bucket.drop_connections()
        assert start + b"".join(blobs.chunks_of(file)) == LARGE


def test_an_outage_loses_nothing_and_is_one_alert(world, store, bucket, pager, caplog, monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda seconds: None)
    kept = with_a_file(world, store)
    with bucket.outage():
        waiting = with_a_file(world, store)
        blobs.sweep()
        pager.run(600, step=100)
        machines.report()
        assert (world.file_states(waiting), len(store.seen)) == (["pending"], 2)
        assert download(world, kept).json()["code"] == "storage_unavailable"
        assert world.api("POST", "/files?name=a.txt", b"a").status_code == 507
        assert "could not be reached" in next(check._faults_of_the_storage())
    machines.report()
    pager.run(90, step=15)
    blobs.sweep()
    assert pager.titles == ["Urgent: The file storage cannot be used", "Resolved: The file storage works again"]
    assert (download(world, waiting).getvalue(), bucket.files(), Blob.objects.count()) == (FILM, [FILM, FILM], 2)
    logged = str([getattr(record, "fields", record.getMessage()) for record in caplog.records])
    assert "could not be reached" in logged and s3.SECRET not in logged and s3.KEY_ID not in logged


def test_an_erasure_is_not_done_while_the_bucket_has_the_bytes(world, store, bucket, person, monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda seconds: None)
    task = with_a_file(world, store, world.upload("me.png", b"my face"))
    with bucket.outage():
        asked = erase(world, "id", task)
        world.run(20)
        page = person("admin").get(f"/erasures/{asked.pk}/").text
        assert "Under way" in page and "Files still stored" in page and download(world, task).status_code == 410
    assert len(bucket.files()) == 2
    world.run(60)
    assert Erasure.objects.get().ended_at and bucket.files() == [] and not Job.objects.exists()


def test_the_parts_of_a_killed_upload_are_deleted(world, bucket):
    blob = Blob.objects.create(path="ab/cd", place=backend.storage().place, size=9)
    bucket.client.create_multipart_upload(Bucket=bucket.name, Key=f"lw/{blob.path}")
    world.skip(7 * 3600)
    blobs.sweep()
    assert "Uploads" not in bucket.client.list_multipart_uploads(Bucket=bucket.name)


def test_a_server_may_be_silent_while_it_joins_a_large_files_parts(world, spare_bucket, monkeypatch, tmp_path):
    monkeypatch.setattr("tasks_app.storage.bucket._CLIENT.read_timeout", 1e-6)
    (spool := tmp_path / "spool").write_bytes(LARGE)
    backend.storage_at(location_in(spare_bucket.url)).put("ab/cd", spool)
    assert spare_bucket.files() == [LARGE]


def test_a_missing_file_is_told_from_a_missing_bucket(world, bucket):
    with pytest.raises(FileNotFoundError):
        backend.storage().open_range("ab/cd", 0, 1)
    bucket.client.delete_bucket(Bucket=bucket.name)
    for use in (backend.try_out, lambda: backend.storage().open_range("ab/cd", 0, 1)):
        with pytest.raises(OSError, match="HTTP 404 NoSuchBucket") as raised:
            use()
        assert not isinstance(raised.value, FileNotFoundError)


def test_a_servers_complaint_is_not_quoted(world, server, settings):
    settings.FILES_LOCATION = location_in(f"s3://{s3.KEY_ID}:{s3.SECRET}@films?endpoint={server.url}")
    complaint = f"<Error><Code>InvalidAccessKeyId</Code><Message>{s3.KEY_ID} is unknown</Message></Error>"
    server.otherwise = Answer(403, complaint.encode())
    (fault,) = check._faults_of_the_storage()
    assert "PutObject with HTTP 403 InvalidAccessKeyId" in fault and s3.KEY_ID not in fault


def test_the_check_says_that_old_versions_outlast_an_erasure(world, bucket):
    assert list(check._notes_on_the_storage()) == list(check._faults_of_the_storage()) == bucket.files() == []
    bucket.client.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration={"Status": "Enabled"})
    assert "keeps old versions" in next(check._notes_on_the_storage())
