"""The report files, the page in a real browser, and names that look like code."""

import csv
import io
import json
import shutil
from collections import Counter
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from support import SAMPLES, cli, real, require

PLUGIN = (SAMPLES / "encoder_plugin.sqlite", "--onnx", SAMPLES / "encoder_plugin.onnx")
DIFF = ("diff", SAMPLES / "encoder.sqlite", PLUGIN[0], "--onnx", SAMPLES / "encoder.onnx", "--new-onnx", PLUGIN[2])
HOSTILE = "=1|</script><b>[bold]$x$'; --\x1b[2J"


def made(tmp_path, name, *arguments):
    done = cli(*arguments, "-o", tmp_path / name)
    assert done.status == 0, done.err
    return tmp_path / name


@pytest.fixture
def hostile(trace):
    return trace.infer([(HOSTILE, "</script><b>"), ("b", "k")]).write()


@pytest.fixture(scope="module")
def browser():
    path = require(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture
def visit(browser):
    problems, page = [], browser.new_page()
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))
    yield lambda path: (page.goto(path.as_uri()), page)[1]
    page.close()
    assert problems == []


def test_the_table_sorts_searches_and_opens(visit, tmp_path):
    page = visit(made(tmp_path, "r.html", "report", *PLUGIN, real("encoder_plugin.ncu_raw.csv")))
    rows = page.locator(".nodes tr.opens")
    by_time = rows.all_inner_texts()

    page.locator(".nodes th button").last.click()
    assert rows.all_inner_texts() != by_time

    page.fill("input[type=search]", "passthrough")
    assert 2 <= rows.count() < len(by_time)
    assert all("PassThrough" in text for text in rows.all_inner_texts())

    page.fill("input[type=search]", "blocks.0/attn/q/MatMul")
    rows.first.click()
    assert "xmma_gemm" in page.inner_text(".nodes")
    assert "memory" in page.inner_text(".nodes")


def test_the_timeline_names_nodes_on_hover_and_zooms(visit, tmp_path):
    page = visit(made(tmp_path, "r.html", "report", *PLUGIN))
    launch = page.locator(".launch").nth(1)
    width = launch.bounding_box()["width"]

    launch.hover()
    assert "/blocks.0/attn/" in page.inner_text("#tip")
    page.mouse.wheel(0, -600)
    page.wait_for_timeout(300)

    assert launch.bounding_box()["width"] > width
    assert page.locator(".cell").count() > 10


def test_light_and_dark_differ(visit, tmp_path):
    page, colours = visit(made(tmp_path, "r.html", *DIFF)), set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))

    assert len(colours) == 2
    assert "Slower" in page.inner_text("body")[:300]
    assert "fusion lost" in page.inner_text(".changes")


@pytest.mark.parametrize("name", ["two_processes.sqlite", "stateful_plugin.graph.sqlite", "xattn_failed.build.log"])
def test_other_kinds_of_run_have_a_page_too(visit, tmp_path, name):
    text = visit(made(tmp_path, "r.html", "report", real(name))).inner_text("body")

    assert name in text
    assert not {"NaN", "undefined", "null"} & set(text.split())


def test_a_name_stays_text_in_the_page(visit, tmp_path, hostile):
    page = visit(made(tmp_path, "r.html", "report", hostile))
    for row in page.locator(".nodes tr.opens").all():
        row.click()

    assert "</script><b>" in page.inner_text(".nodes")
    assert page.locator("script").count() == 2
    assert not any("bold" in text for text in page.locator("b").all_inner_texts() if "</script>" not in text)


def test_a_name_stays_text_everywhere_else(hostile, tmp_path):
    def shown(format_):
        return cli("attribute", hostile, "--by=layer", f"--format={format_}").out

    assert "[bold]" in shown("table")
    assert "\x1b" not in shown("table") + shown("markdown") + shown("csv")
    assert r"=1\|&lt;/script&gt;&lt;b&gt;\[bold\]" in shown("markdown")
    assert "'=1|" in [row["key"][:4] for row in csv.DictReader(io.StringIO(shown("csv")))]
    assert HOSTILE in [row["key"] for row in json.loads(shown("json"))["engines"][0]["rows"]]
    assert "$x$" in "".join(ElementTree.parse(made(tmp_path, "r.svg", "report", hostile)).getroot().itertext())


def test_pictures(tmp_path):
    assert made(tmp_path, "r.png", "report", *PLUGIN).read_bytes().startswith(b"\x89PNG")
    assert "fusion lost" in "".join(ElementTree.parse(made(tmp_path, "d.svg", *DIFF)).getroot().itertext())
    assert "must end in" in cli("report", *PLUGIN, "-o", tmp_path / "r.pdf").err


def test_perfettos_tracks_hold_every_launch_and_never_overlap(tmp_path):
    events = json.loads(made(tmp_path, "r.perfetto.json", "report", *PLUGIN).read_text())["traceEvents"]
    slices = sorted(
        (each for each in events if each.get("cat") in ("inferences", "nodes", "kernels")),
        key=lambda each: (each["tid"], each["ts"]),
    )

    assert Counter(each["cat"] for each in slices) == {"inferences": 50, "nodes": 2400, "kernels": 2401}  # one outside
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in pairwise(slices) if a["tid"] == b["tid"])


def test_the_model_for_netron_has_times_and_is_otherwise_the_same(tmp_path):
    import onnx

    annotated, original = (
        onnx.load(path, load_external_data=False) for path in (made(tmp_path, "r.onnx", "report", *PLUGIN), PLUGIN[2])
    )

    said = {node.name: node.doc_string for node in annotated.graph.node}
    assert "traceq time: 4.2 µs" in said["/blocks.1/attn/PassThrough"]
    for node in (*annotated.graph.node, *original.graph.node):
        node.ClearField("doc_string")
    assert annotated == original
