"""The public tables of requests, and their tracks in Perfetto."""

import json
from collections import Counter
from itertools import pairwise

import pytest
from support import Trace, cli, opened, real

from traceq.latency import requests


def rows(run, query):
    return [tuple(row.values()) for row in run.sql(query).to_pylist()]


@pytest.mark.parametrize("name", ["tails", "pipeline", "vit"])
def test_the_tables_agree_with_latency(name):
    run, answer = opened(f"{name}.sqlite"), cli("latency", real(f"{name}.sqlite"), "--format=json").json
    totals = "SELECT request, sum(ns) FROM request_parts GROUP BY request ORDER BY request"
    slow = rows(run, "SELECT name, cause, cause_at FROM requests WHERE slow")

    assert rows(run, totals) == rows(run, "SELECT request, latency_ns FROM requests ORDER BY request")
    assert rows(run, "SELECT count(*) FROM requests WHERE steady") == [(answer["requests"]["n"],)]
    assert rows(run, "FROM requests WHERE end_ns - start_ns != latency_ns + queued_ns OR len(inferences) != 1") == []
    assert sorted(slow) == sorted((row["name"], row["cause"], row["where"]) for row in answer["slow"])


@pytest.mark.parametrize("glob", [None, "request*"])
def test_ranges_calls_and_transfers_lie_in_their_requests(glob):
    run = opened("threads.sqlite", range=glob)

    for table in ("ranges", "calls", "transfers"):
        inside = "t.start_ns BETWEEN r.start_ns AND r.end_ns AND t.tid = r.tid"
        assert rows(run, f"SELECT DISTINCT {inside} FROM {table} t JOIN requests r USING (request)") == [(True,)]
    own = rows(run, "SELECT request, text, 1 FROM ranges WHERE is_request ORDER BY request")
    assert own == rows(run, "SELECT request, name, len(inferences) FROM requests ORDER BY request")


def test_the_variants_are_those_of_the_summary():
    run = opened("tails.sqlite")
    listed = [(variant.name, variant.inferences) for engine in run.summarize().engines for variant in engine.variants]

    assert len(listed) > 1
    assert rows(run, "SELECT name, n FROM variants ORDER BY engine, variant") == listed


def test_a_trace_without_inferences_has_ranges_and_calls(tmp_path):
    trace = Trace(tmp_path / "t.sqlite")
    with trace.range("load"):
        trace.memcpy(kind=1)

    assert rows(trace.open(), "SELECT text, request, (SELECT count(*) FROM calls) FROM ranges") == [("load", None, 1)]


def test_other_tables_need_no_requests_and_a_script_keeps_its_own_names(monkeypatch):
    monkeypatch.delattr(requests, "measure")
    run = opened("vit.sqlite")

    assert run.table("launches").num_rows and run.table("variants").num_rows and run.attribute().engines
    assert rows(run, "CREATE VIEW calls AS SELECT 7; FROM calls") == [(7,)]


def test_perfetto_has_overlapping_requests_and_each_threads_ranges_and_calls(tmp_path):
    run = opened("pipeline.sqlite")
    run.write_report(tmp_path / "r.perfetto.json")
    events = json.loads((tmp_path / "r.perfetto.json").read_text())["traceEvents"]
    tracks = {(event["pid"], event["tid"]): event["args"]["name"] for event in events if event["name"] == "thread_name"}
    slices = sorted((e["pid"], e["tid"], e["ts"], e["dur"], e["cat"]) for e in events if e["ph"] == "X")

    assert "requests 2" in tracks.values()
    assert all(a[2] + a[3] <= b[2] + 1e-6 for a, b in pairwise(slices) if a[:2] == b[:2])
    assert sum(row[4] == "requests" for row in slices) == run.table("requests").num_rows
    for table in ("ranges", "calls"):
        drawn = Counter(tracks[row[:2]].partition(":")[0] for row in slices if row[4] == table)
        assert drawn == dict(rows(run, f"SELECT 'thread ' || tid, count(*) FROM {table} GROUP BY ALL"))
