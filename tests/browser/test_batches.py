import csv
import io
import zipfile

from playwright.sync_api import expect

from tests.batches.test_tables import workbook
from tests.browser.harness import assert_accessible
from tests.files.samples import gives
from tests.support.script import Answer, fails, says


def test_from_a_spreadsheet_to_the_zip(stage, visit, tmp_path):
    stage.define(files={"links": "result", "paths": ["/out/*"]}, cost={"prices": {"*": 0.25}})
    for number in range(1, 6):
        stage.script.on(f"GET /out/{number}.txt", Answer(200, b"a poem", {"Content-Type": "text/plain"}))
        stage.script.job(number, fails() if number == 5 else gives(f"/out/{number}.txt"))
    rows = [[f"A-{number}", f"un héron, n° {number}", number] for number in range(1, 6)]
    file = tmp_path / "poems.xlsx"
    file.write_bytes(workbook(["Monday's poems"], [], ["reference", "prompt", "options.seed"], *rows))

    page = visit("operator", f"/batches/new/?provider={stage.name}")
    page.get_by_label("Drop a file here").set_input_files(file)
    expect(page.locator("#preview")).to_contain_text('{"prompt":"un héron, n° 1","options":{"seed":1}}')
    file.write_bytes(b"saved again meanwhile")
    page.get_by_label("options.seed").select_option(label="Text")
    expect(page.locator("#preview")).to_contain_text('{"seed":"1"}')
    page.get_by_label("Workload").press("Enter")  # which must send nothing
    expect(page.locator(".htmx-request")).to_have_count(0)
    assert_accessible(page)
    page.get_by_role("button", name="Try the first three for about $0.75").dblclick()
    expect(page.locator("#progress")).to_contain_text("3 of 5 ended")
    assert len(stage.script.submits) == 3

    page.get_by_role("button", name="Send the other 2 for about $0.50").click()
    expect(page.locator("#progress")).to_contain_text("5 of 5 ended")
    expect(page.locator("#failures")).to_contain_text("Failed")
    expect(page.locator(".tile pre")).to_have_text(["a poem"] * 4)
    assert_accessible(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Files (zip)").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        results = list(csv.DictReader(io.StringIO(archive.read("results.csv").decode("utf-8-sig"))))
        assert [archive.read(row["files"]) for row in results if row["status"] == "succeeded"] == [b"a poem"] * 4
    assert [(row["prompt"], row["cost"]) for row in results] == [(prompt, "0.25") for _, prompt, _ in rows]
    assert {request.json["options"]["seed"] for request in stage.script.submits} == set("12345")


def test_a_cancel_goes_through_though_the_batch_moves_on_while_it_is_confirmed(stage, visit):
    stage.define(max_running=1)
    stage.script.otherwise = says("running")
    batch = stage.ok("POST", "/batches", {"provider": stage.name, "items": [{"input": {"n": n}} for n in range(4)]})
    page = visit("operator", f"/batches/{batch['id']}/")
    page.get_by_role("button", name="Cancel what is unsent").click()
    stage.script.job(1, says("succeeded", result="a poem"))
    expect(page.locator("#results")).to_contain_text("a poem")
    page.locator("#confirm").get_by_role("button", name="Cancel what is unsent").click()
    expect(page.locator("#progress")).to_contain_text("Cancelled")
