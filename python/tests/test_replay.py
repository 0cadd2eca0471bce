import io
import json
import re
import subprocess
import sys
from datetime import datetime, timezone
from pathlib import Path

import pandas
import pytest
import tripletide
from tripletide import Data, Event, Namespace

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
EX = Namespace("http://example.org/")
TOTAL = "SELECT (SUM(?n) AS ?total) { ?record <urn:tripletide:field:n> ?n }"
MINUTE = "RANGE PT1M STEP PT1M"
RECORDS = [{"at": "2026-01-01T00:00:10Z", "n": 1}, {"at": "2026-01-01T00:00:20Z", "n": 2}]
CSV = "at;n\n2026-01-01 00:00:10;1\n2026-01-01 00:00:20;2\n"


def test_a_replay_gives_what_the_command_does():
    files = [EXAMPLES / name for name in ["alerts.rq", "alarms.trig", "network.ttl"]]
    line = [sys.executable, "-m", "tripletide", "run", files[0], "--stream", files[1], "--ontology", files[2]]
    printed = map(json.loads, subprocess.run(line, capture_output=True, check=True).stdout.splitlines())
    expected = [
        (
            report["time"],
            [{name: term["value"] for name, term in row.items()} for row in report["results"]["bindings"]],
        )
        for report in printed
    ]
    replay = tripletide.run(files[0].read_text(), stream=str(files[1]), ontology=files[2])
    assert [(f"{report.time:%FT%TZ}", report.rows) for report in replay] == expected
    assert expected[0][1] == [{"alarm": EX.alarm2, "customer": EX.school}]
    assert replay.events == 3


@pytest.mark.parametrize(
    "stream",
    [
        RECORDS,
        CSV,
        CSV.encode("utf-16"),
        io.StringIO(CSV),
        Data(CSV.partition("\n")[2], fields=["at", "n"], format="csv"),
        pandas.DataFrame(RECORDS),
        pandas.DataFrame(
            {"n": [1, 2, None]},
            index=pandas.date_range("2026-01-01 00:00:10", periods=3, freq="10s", name="at"),
        ),
        [Event(record["at"], [(EX.record, "urn:tripletide:field:n", record["n"])]) for record in RECORDS],
    ],
)
def test_a_stream_may_have_any_form(stream):
    [report] = tripletide.run(TOTAL, stream, window=MINUTE, time_field="at")
    assert (report.time, report.rows) == (datetime(2026, 1, 1, 0, 1, tzinfo=timezone.utc), [{"total": 3}])


def test_reports_make_a_frame_or_go_to_a_callback():
    each = "SELECT (?n / 2 AS ?half) ?time { ?record <urn:tripletide:field:n> ?n, ?time }"
    frame = tripletide.run(each, RECORDS, time_field="at").to_pandas()
    assert list(frame.columns) == ["report.time", "half", "time"]
    assert (frame["half"].dtype, list(frame["half"]), frame["report.time"].dt.second.tolist()) == (
        float,
        [0.5, 1],
        [10, 20],
    )
    reports = []
    tripletide.run([each, TOTAL], RECORDS, time_field="at", callback=reports.append)
    assert [report.query for report in reports] == ["query1", "query2"] * 2
    assert reports[-1].to_pandas().to_dict("list") == {"total": [2]}


def test_errors_have_their_place_and_name_keywords():
    with pytest.raises(tripletide.QueryError) as caught:
        tripletide.run("SELECT ?x\nWHERE { ?x ?y }", RECORDS)
    assert caught.value.line == 2
    with pytest.raises(tripletide.DataError, match="`time_field`"):
        list(tripletide.run(TOTAL, RECORDS))
    with pytest.raises(tripletide.DataError, match="absent.trig"):
        tripletide.run(TOTAL, "absent.trig")
    with pytest.raises(tripletide.Error, match="worker"):
        list(tripletide.run(TOTAL, RECORDS, time_field="at", workers=0))


def test_the_manual_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert blocks
    exec("".join(blocks), {})  # noqa: S102


def test_queries_read_the_streams_of_analyses() -> None:
    folder = EXAMPLES / "suggestions"
    [first, *_] = tripletide.run(
        folder / "best.rq", folder / "likes.csv", analyses=folder / "analyses.toml", time_field="time"
    )
    assert (first.rows[0]["person"], first.rows[0]["film"]) == ("Ben", "Stalker")


def test_text_is_not_decoded_again() -> None:
    xml = "<?xml version='1.0' encoding='ISO-8859-1'?><a time='2026-01-01'><room>café</room></a>"
    [report] = tripletide.run("SELECT ?room { [] <urn:tripletide:field:room> ?room }", xml, time_field="time")
    assert report.rows == [{"room": "café"}]
