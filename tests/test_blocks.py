"""Modules and source lines of a chain of like blocks, where names alone would mislead."""

import re

import onnx
import pytest
from onnx import helper
from support import Trace, cli, real

from traceq.graph.onnx_file import METADATA_KEYS
from traceq.render.sources import SourceNames


@pytest.fixture
def chain(tmp_path):
    def make(name, us=(10, 20, 30), ops=("MatMul", "Relu"), width=4, stripped=False, kernels="aaaa"):
        nodes, launches, tensor = [], [], "x"
        for block, time in enumerate(us):
            for place, op in enumerate(ops):
                inputs, tensor = [tensor, "w"] if op == "MatMul" else [tensor], f"val_{len(nodes)}"
                node = helper.make_node(op, inputs, [tensor], f"node_{op}_{len(nodes)}")
                stack = f'File "/s/{"ab"[place]}/net.py", line 10, in forward\n    x = {op}(x)'
                values = (repr(["", f"blocks.{block}", tensor]), repr(["Net", "Block", "aten.x"]), stack)
                for key, value in () if stripped else zip(METADATA_KEYS, values, strict=True):
                    node.metadata_props.add(key=key, value=value)
                nodes.append(node)
                launches.append((node.name, f"kernel_{kernels[block]}", 5000 if place else int(time * 1000)))
        ends = [[helper.make_tensor_value_info(end, 1, [4, 4])] for end in ("x", tensor)]
        weight = helper.make_tensor("w", 1, [width, width], [1.0] * width**2)
        model, trace = tmp_path / f"{name}.onnx", tmp_path / f"{name}.sqlite"
        onnx.save(helper.make_model(helper.make_graph(nodes, "g", *ends, [weight])), model)
        Trace(trace).infer(launches, 10).write()
        return trace, "--onnx", model

    return make


@pytest.mark.parametrize(
    ("export", "warning"),
    [
        ({}, None),
        ({"ops": ("MatMul", "Tanh")}, "only 0 of its 6 working nodes"),
        ({"width": 8}, "in part: 3 of its 6 working nodes"),
        ({"us": (1, 1)}, "in part: 3 of its 6 working nodes"),
    ],
)
def test_a_source_model_must_agree_in_more_than_names(chain, export, warning):
    done = cli("attribute", *chain("s", stripped=True), "--source-model", chain("e", **export)[2], "--by=source")
    text = " ".join((done.out + done.err).split())

    assert warning in text if warning else "Warning" not in text
    assert ("net.py:10" in text) == ("ops" not in export)


@pytest.mark.parametrize(
    ("base", "new", "inserted"),
    [
        ({}, {"us": (10, 90, 20, 30)}, "blocks.1"),
        ({"us": (20, 20, 20), "kernels": "abc"}, {"us": (20, 20, 20, 20), "kernels": "axbc"}, "blocks.1"),
        ({"us": (20, 20.5, 21)}, {"us": (21, 20, 20.5, 21)}, "blocks.3"),
    ],
)
def test_times_and_kernels_tell_which_like_block_is_new(chain, base, new, inserted):
    before, after = chain("a", **base), chain("b", **new)

    out = cli("diff", before[0], after[0], *before[1:], "--new-onnx", after[2]).out

    assert set(re.findall(r"blocks\.[^\s/,]*\d", out)) == {inserted}


def test_a_row_above_the_depth_is_marked_as_the_rest():
    command = ("attribute", real("vit.sqlite"), "--onnx", real("vit.onnx"), "--by=module", "--top=0")
    out = cli(*command, "--depth=2", "--flat").out

    assert "blocks.0 (rest)\n" in out
    assert "blocks.0.mlp\n" in out
    assert "(rest)" not in cli(*command).out + cli(*command, "--depth=2", "--format=json").out


def test_line_numbers_are_never_cut_and_the_code_names_its_line():
    llama = cli("attribute", real("llama.sqlite"), "--onnx", real("llama.onnx"), "--by=source").out
    vit = cli("attribute", real("vit.sqlite"), "--onnx", real("vit.onnx"), "--by=source").out

    assert ".py:" in llama
    assert not re.search(r"\.py:[\d{,.]*…", llama)
    assert re.search(r"nets.py:\{40,41\} .* 40: x = x \+ self.attn", vit)


def test_files_of_one_name_are_told_apart(chain):
    sources = ["/s/a/x/net.py:1", "/s/b/x/net.py:1", "/s/b/top.py:2"]
    out = cli("attribute", *chain("a"), "--by=source").out

    assert SourceNames(sources).brief(sources) == "a/x/net.py:1, b/x/net.py:1, top.py:2"
    assert " a/net.py:10" in out
    assert " b/net.py:10" in out


@pytest.mark.parametrize(
    ("module", "us", "status"), [("blocks.{0,1}", 41, 0), ("blocks.{0..1}", 39, 1), ("blocks.{0,9}", 99, 3)]
)
def test_a_limit_takes_modules_as_they_are_printed(chain, tmp_path, module, us, status):
    budget = tmp_path / "budget.toml"
    budget.write_text(f'[[limit]]\nmodule = "{module}"\nmetric = "busy"\nmax = "{us} us"\n')

    done = cli("check", *chain("a"), "--budget", budget)

    assert done.status == status, done.out + done.err
