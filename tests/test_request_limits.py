"""Limits on latency and throughput, and the diff of a request's parts."""

import itertools
import json
import sqlite3

import jsonschema
import pytest
from editing import RANGES, Edited
from support import FIXTURES, cli, copy_of, opened, real
from test_budget import SCHEMA

import traceq
from traceq.common import toml_tables
from traceq.latency import requests

RELATIVE = ('metric = "latency"; max_increase = "20%"', 'metric = "throughput"; max_decrease = "20%"')


@pytest.fixture(scope="module")
def tails():
    return opened("tails.sqlite")


@pytest.fixture(scope="module")
def slower(tmp_path_factory):
    """Each decode takes 400 µs longer, and all that follows it is put off."""
    path = copy_of(real("tails.sqlite"), tmp_path_factory.mktemp("slower") / "slower.sqlite")
    db = sqlite3.connect(path, isolation_level=None)
    db.execute("PRAGMA synchronous = OFF")
    db.execute(
        f"CREATE TEMP TABLE delays AS SELECT (start + [end]) / 2 AS at FROM {RANGES} "
        "LEFT JOIN StringIds ON id = textId WHERE coalesce(text, value) = 'decode'"
    )
    db.execute("CREATE INDEX temp.by_time ON delays (at)")
    moved = ", ".join(
        f"{end} = {end} + 400000 * (SELECT count(*) FROM delays WHERE at < {end})" for end in ("start", "[end]")
    )
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    for table in tables:
        if {"start", "end"} <= {column[1] for column in db.execute(f"PRAGMA table_info({table})")}:
            db.execute(f"UPDATE {table} SET {moved}")
    db.close()
    return traceq.open(path)


@pytest.fixture(scope="module")
def stored(tails, tmp_path_factory):
    path = tmp_path_factory.mktemp("baseline") / "tails.json"
    tails.write_baseline(path)
    return path


def test_the_figures_are_those_of_latency_and_a_tail_gets_its_causes(tails, budget):
    file = budget('metric = "latency"; stat = "p99"; max = "2 ms"', 'metric = "throughput"; min = 900')
    tail, rate = tails.check(file).limits

    assert (tail.verdict, tail.actual) == ("fail", tails.latency().requests.less_profiler_ns.p99)
    assert any(line.startswith("5 slow requests") and "decode" in line for line in tail.culprits)
    assert (rate.verdict, rate.actual) == ("pass", pytest.approx(935, abs=2))


def test_check_takes_a_range(budget):
    file = budget('metric = "latency"; max = "900 us"', 'metric = "throughput"; min = 1000')
    result = cli("check", real("tails.sqlite"), "--budget", file, "--range", "request *", "--format", "json")

    assert result.status == 1
    assert [(item["metric"], item["verdict"]) for item in json.loads(result.out)["limits"]] == [
        ("throughput", "fail"),
        ("latency", "pass"),
    ]


def test_a_slower_stage_breaks_relative_limits_and_is_named(tails, slower, stored, budget):
    file = budget(*RELATIVE)
    broken = slower.check(file, traceq.open(stored)).limits

    assert broken == slower.check(file, tails).limits
    assert [(result.verdict, "'decode'" in result.culprits[0]) for result in broken] == [("fail", True)] * 2
    assert tails.check(file, slower).verdict == tails.check(file, tails).verdict == "pass"


@pytest.mark.parametrize(
    ("factors", "verdict"), [((1, 1.01, 0.99), "pass"), ((0.5, 0.51, 0.49), "fail"), ((0.6, 0.8, 1), "unknown")]
)
def test_reruns_judge_a_fall_by_its_interval(budget, write, factors, verdict):
    base = FIXTURES / "baseline.v1.reruns.json"

    def with_rates(factors, name):
        content = json.loads(base.read_text(encoding="utf-8"))
        content["reruns"] = content["reruns"][:2]
        latency = {"n": 50, "mean": 1000, "median": 1000}
        content["requests"] = [{"latency_ns": latency, "throughput_per_s": 900 * factor} for factor in factors]
        return traceq.open(write(json.dumps(content), name))

    check = with_rates(factors, "new.json").check(budget(RELATIVE[1]), with_rates((1, 1.01, 0.99), "base.json"))

    assert (check.verdict, len(check.limits[0].interval)) == (verdict, 2)


def test_a_baseline_keeps_its_requests(stored, tmp_path):
    traceq.open(stored).write_baseline(tmp_path / "again.json")

    assert '"requests"' in stored.read_text(encoding="utf-8")
    assert (tmp_path / "again.json").read_bytes() == stored.read_bytes()


def test_what_the_files_cannot_show_is_unknown(budget, tmp_path):
    encoder, release = opened("encoder.sqlite"), traceq.open(FIXTURES / "baseline.v1.json")
    edited = Edited("tails.sqlite", tmp_path / "lost.sqlite")
    lost = traceq.open(edited.drop_kernels(edited.inferences[100:160]).done())
    cases = [
        (encoder, release, RELATIVE[0], "in the baseline, the files show no requests"),
        (encoder, None, RELATIVE[1], "max_decrease needs --baseline"),
        (release, None, 'metric = "throughput"; min = 1', "no requests"),
        (encoder, None, 'metric = "latency"; stat = "p99"; max = "1 s"', "p99 needs 100 steady requests"),
        (lost, None, 'metric = "latency"; max = "1 s"', "lost events"),
    ]
    for run, base, limit, reason in cases:
        (result,) = run.check(budget(limit), base).limits
        assert (result.verdict, reason in result.reason) == ("unknown", True), result.reason


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ('metric = "latency"; class = "copy"; max = "1 ms"', "takes no class"),
        ('metric = "latency"; engine = 0; max = "1 ms"', "takes no engine"),
        ('metric = "throughput"; stat = "p99"; min = 1', "takes no stat"),
        ('metric = "throughput"; max_increase = "5%"', "takes max_decrease"),
        ('metric = "busy"; max_decrease = "5%"', "only throughput"),
    ],
)
def test_a_key_of_another_metric_is_a_mistake(tails, budget, limit, message):
    with pytest.raises(traceq.TraceqError, match=message):
        tails.check(budget(limit))
    assert not jsonschema.Draft7Validator(SCHEMA).is_valid(toml_tables.read(budget(limit)).values)


def test_other_limits_and_written_budgets_need_no_requests(monkeypatch, write):
    monkeypatch.setattr(requests, "measure", lambda *_: pytest.fail("the requests were measured"))
    run = opened("encoder.sqlite")

    assert run.check(write(run.budget(), "b.toml")).verdict == "pass"


def test_diff_names_the_part_and_keeps_its_verdict(tails, slower, stored):
    for base, new, change_ns in ((traceq.open(stored), slower, 400_000), (slower, tails, -400_000)):
        diff = base.diff(new)
        part = diff.request.change

        assert (diff.verdict, part.part, part.name) == ("same", "host", "decode")
        assert part.new_ns - part.base_ns == pytest.approx(change_ns, rel=0.03)


@pytest.mark.parametrize(("name", "count"), [("encoder", 3), ("vit", 5), ("vit_wider", 5)])
def test_no_rerun_has_a_changed_request(name, count):
    runs = [opened(f"{name}.sqlite"), *(opened(f"{name}.rerun{number}.sqlite") for number in range(2, count + 1))]

    assert not any(base.diff(new).request for base, new in itertools.permutations(runs, 2))


def test_a_range_that_closes_before_its_work_ends_passes_no_limit(trace, budget):
    for number in range(8):
        with trace.range(f"request {number}"), trace.enqueue(), trace.layer("a"):
            trace.kernel("work", 100_000)
        trace.now = trace.gpu_now + 100

    (limit,) = trace.open().check(budget('metric = "latency"; max = "50us"')).limits

    assert (limit.verdict, "close before" in limit.reason) == ("unknown", True)
