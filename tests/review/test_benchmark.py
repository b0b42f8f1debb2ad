import json
import subprocess
import sys
from random import Random

import pytest

from tasks_app.rules.profile import Profile
from tests.benchmarks import trace

pytestmark = pytest.mark.slow

HEADER = "gmt_create,predict_type,predict_status,exec_time_seconds,num_inference_steps,checkpoint_model_version_id"


def test_the_tuning_benchmark_takes_any_trace_and_leaves_nothing_behind(tmp_path, monkeypatch):
    random, lines = Random(0), [HEADER, "2019-03-01 00:00:00,,PENDING,,,", ""]
    for number in range(400):
        steps, model = random.choice(["20.0", "30.0", "45.0"] * 9 + ["77.0"]), random.choice(["A", "B"] * 9 + ["Z9"])
        status = "FAILED" if model == "Z9" or steps == "77.0" else "SUCCEED"
        at = f"2019-03-{1 + number % 9:02} {number % 24:02}:{number % 60:02}:00"
        lines.append(f"{at},TXT_2_IMG,{status},{random.randrange(60, 120)}.0,{steps},{model}")
    (path := tmp_path / "trace.csv").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    monkeypatch.setenv("LONGWATCH_DATA_DIR", str(tmp_path / "data"))

    output = subprocess.check_output([sys.executable, "-m", "tests.benchmarks.tuning", path], text=True)
    result = json.loads(output.splitlines()[-1])
    assert {(it["parameter"], it["value"]) for it in result["patterns"]} == {
        ("checkpoint_model_version_id", "Z9"),
        ("num_inference_steps", "77.0"),
    }
    assert all(40 < Profile.parse(result[name]).head_start < 100 for name in ("sooner", "cheaper"))
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("a,b\n1,2", "no column gmt_create"),
        (HEADER, "no rows"),
        (f"{HEADER}\nyesterday,X,SUCCEED,3,,", "line 2: gmt_create"),
        (f"{HEADER}\n2019-03-01,X,SUCCEED,nan,,", "line 2: exec_time_seconds"),
    ],
)
def test_a_bad_trace_is_refused_with_its_line(tmp_path, text, why):
    (path := tmp_path / "trace.csv").write_text(text)
    with pytest.raises(trace.BadTrace, match=why):
        trace.read(path)
