"""Many traces, in a pool of processes and on a real Dask cluster."""

import shutil
import time

import psutil
import pyarrow.parquet
import pytest
from support import SAMPLES, cli, copy_of, finished, real, started


@pytest.fixture
def nightly(tmp_path):
    folder = tmp_path / "nightly"
    folder.mkdir()
    for place, name in enumerate(("encoder", "encoder_plugin", "encoder")):
        shutil.copy(SAMPLES / f"{name}.sqlite", folder / f"{place}.sqlite")
    return folder


def many(folder, count):
    for place in range(3, count):
        shutil.copy(folder / "0.sqlite", folder / f"more{place:03}.sqlite")
    return [32, 48] + [32] * (count - 2)


def test_a_row_a_trace_and_engine_and_a_bad_trace_stops_nothing(nightly, tmp_path):
    (nightly / "1b.sqlite").write_bytes(b"")
    copy_of(real("two_processes.sqlite"), nightly / "3.sqlite")

    done = cli("batch", nightly, "--format=json", "-o", tmp_path / "all.parquet", "-o", tmp_path / "trend.svg")

    rows = done.json["rows"]
    assert done.status == 2
    assert [(row["engine"], row["launches"], row["error"]) for row in rows] == [
        *((0, 32, None), (0, 48, None), (None, None, "the file is empty")),
        *((0, 32, None), (0, 32, None), (1, 75, None)),
    ]
    assert pyarrow.parquet.read_table(tmp_path / "all.parquet").to_pylist() == rows
    assert "1.sqlite" in (tmp_path / "trend.svg").read_text()


def test_a_query_and_a_budget_on_each(nightly, write):
    budget = write('[[limit]]\nmetric = "launches"\nmax = 32')

    checked = cli("batch", nightly, "--budget", budget)
    queried = cli("batch", nightly, "--query", "SELECT count(*) AS n FROM steps", "--format=json")

    assert checked.status == 1
    assert [line.split()[-1] for line in checked.out.split("\n")[1:4]] == ["pass", "fail", "pass"]
    assert queried.status == 0, queried.out + queried.err
    assert [row["n"] for row in queried.json["rows"]] == [32, 48, 32]


def launches(child):
    done = finished(child, timeout=300)
    assert done.status == 0, done.err
    return [row["launches"] for row in done.json["rows"]]


def test_a_killed_process_of_the_pool_loses_nothing(nightly):
    expected, child = many(nightly, 20), started("batch", nightly, "--workers=2", "--format=json")
    workers = []
    while not workers and child.poll() is None:
        time.sleep(0.02)
        workers = [each for each in psutil.Process(child.pid).children() if each.cpu_times().user > 0.6]

    workers[0].kill()

    assert launches(child) == expected


def test_nor_does_a_killed_worker_of_a_dask_cluster(nightly):
    from distributed import Client, LocalCluster

    expected = many(nightly, 30)
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        child = started("batch", nightly, "--scheduler", cluster.scheduler_address, "--format=json")
        busy = []
        while not busy and child.poll() is None:
            time.sleep(0.02)
            busy = [address for address, tasks in client.processing().items() if tasks]
        assert busy, child.communicate()
        victim = next(nanny for nanny in cluster.workers.values() if nanny.worker_address == busy[0])

        psutil.Process(victim.pid).kill()

        assert launches(child) == expected
