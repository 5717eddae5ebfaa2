import csv
import io

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import cli, codes, onnx_runtime, opened, real

from traceq import TraceqError
from traceq.graph import cut, tensors
from traceq.readers.tensorrt.tensor_text import tensor
from traceq.render import attribution_page

SCREEN = 40  # lines


@pytest.fixture(scope="module")
def vit():
    return opened("vit.sqlite", onnx="vit")


def shown(pattern, *files, model=None, flags=()):
    return cli("show", pattern, *map(real, files), *(["--onnx", real(f"{model}.onnx")] if model else []), *flags)


def test_it_says_what_the_copy_kernels_are():
    arguments = ("copyVectorizedKernel", "stateful_plugin.graph_node.sqlite")
    (match,) = shown(*arguments, model="stateful_plugin", flags=["--format", "json"]).json["matches"]
    assert match["launches"] == 8
    assert match["own_ns"] == sum(step["own_ns"] for step in match["steps"])
    assert all("plugin" in step["why"] and step["grid"] for step in match["steps"])
    assert len(match["before"]) == 4  # the plugins whose results these launches copy, of the Concat's 21
    assert [finding["code"] for finding in match["findings"]] == ["plugin-copy"]
    page = shown(*arguments, model="stateful_plugin").out
    assert "StatefulStep" in page and "Try:" in page and "4 KiB" in page


@pytest.mark.parametrize("pattern", ["*", "copyVectorizedKernel", "Concat"])
def test_any_number_of_matches_fits_a_screen(pattern):
    done = shown(pattern, "detector.sqlite", "detector.layers.json", model="detector")
    assert done.status == 0 and 10 < len(done.out.splitlines()) <= SCREEN


def test_a_build_log_gives_the_copies_that_may_run_the_kernel():
    result = opened("stateful_plugin.build.log").show("copyVectorizedKernel")
    assert "no-kernels" in codes(result.notes)
    assert {"slice_copy", "concat_copy"} <= {row.kind for row in result.matches[0].log}


def test_kernel_totals_give_the_whole_runs_figures(write):
    table = write(
        "Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Name\n"
        "75.0,3000,30,100,100,100,100,0,copyVectorizedKernel\n25.0,1000,1,1000,1000,1000,1000,0,sm80_gemm\n"
    )
    (row,) = csv.DictReader(io.StringIO(cli("show", "copyVec", table, "--format", "csv").out))
    assert (row["engine"], row["launches"], row["own_ns"], row["share"]) == ("", "30", "3000", "0.75")


def test_a_source_line_and_either_spelling_of_a_module(vit):
    (line,) = vit.show("nets.py:30").matches
    assert [source.code for source in line.sources] == ["return self.down(hidden)"]
    assert ("weight", "fp32") in {(found.role, found.dtype) for found in line.tensors}
    (module,) = vit.show("blocks.3.mlp").matches
    assert module.nodes == vit.show("/blocks.3/mlp").matches[0].nodes
    assert {"blocks.3.mlp.up", "blocks.3.mlp.down"} <= {found.name for found in module.modules}
    with pytest.raises(TraceqError):
        vit.show("nets.py:2")


def test_every_row_of_attribute_is_a_pattern(vit):
    for row in attribution_page.entries(vit.attribute().engines[0], "group")[:8]:
        assert vit.show(row.text).matches[0].own_ns >= row.ns, row.text


def test_a_whole_name_comes_before_a_part_and_no_match_suggests(vit):
    assert vit.show("node_linear_1").matches[0].nodes == ["node_linear_1"]
    with pytest.raises(TraceqError, match=r"nearest names are: blocks\.3\.mlp"):
        vit.show("blocks.3.mpl")


@pytest.mark.parametrize(
    ("files", "origin"),
    [
        (["detector.sqlite", "detector.layers.json"], "engine"),
        (["detector.detailed.sqlite"], "engine"),
        (["traces/modern/detector.build.log"], "engine"),
        (["ort_styler.profiled.sqlite", "ort_styler.profiled.json"], "profile"),
    ],
)
def test_the_runtimes_tensors_come_before_the_models(files, origin):
    found = opened(*files, onnx="styler" if origin == "profile" else "detector").show("Conv").matches[0].tensors
    assert {entry.origin for entry in found} == {origin}
    assert all(entry.bytes for entry in found)


@pytest.mark.parametrize(
    ("description", "dtype", "layout", "size"),
    [
        ("Half", "fp16", None, 12),
        ("BFloat16", "bf16", None, 12),
        ("Row major linear BOOL", "bool", "linear", 6),
        ("Row major linear UInt8 format", "uint8", "linear", 6),
        ("Channel major FP16 format where channel % 8 == 0", "fp16", "hwc8", 12),
        ("Thirty-two wide channel vectorized row major Int8 format", "int8", "chw32", 6),
        ("Float (NHWC) Channel major format", "fp32", "hwc", 24),
        ("Int4", "int4", None, 3),
        ("Unknown", None, None, None),
    ],
)
def test_tensorrts_spellings(description, dtype, layout, size):
    found = tensor("t", "[2,3]", description)
    assert (found.dtype, found.format, found.bytes) == (dtype, layout, size)
    assert tensor("t", "[-1,3]", description).bytes is None


def weighted():
    """With shape arithmetic, a branch that reads an outer tensor, and a function that calls another."""
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18, "own": 1]>
        whole (float[n, 20] x) => (float[n, 20] y) {
            a = MatMul(x, w)
            b = Tanh(a)
            shape = Shape(x)
            c = Reshape(b, shape)
            yes = Constant<value = bool {1}>()
            d = If(yes) <then_branch = t () => (float[n, 20] p) { p = Add(c, a) },
                         else_branch = e () => (float[n, 20] q) { q = Neg(c) }>
            f = own.Outer(d)
            y = MatMul(f, v)
        }
        <domain: "own", opset_import: ["": 18, "own": 1]> Outer (i) => (o) { o = own.Inner(i) }
        <domain: "own", opset_import: ["": 18]> Inner (i) => (o) { o = Sigmoid(i) }
    """)
    random = np.random.default_rng(0)
    model.graph.initializer.extend(numpy_helper.from_array(random.random((20, 20), "f") - 0.5, name) for name in "wv")
    for node in model.graph.node:
        node.name = node.output[0].upper()
    return model


def results(model, feeds):
    session = onnx_runtime().InferenceSession(model.SerializeToString())
    values = session.run(None, {value.name: feeds[value.name] for value in session.get_inputs()})
    return dict(zip((value.name for value in session.get_outputs()), values, strict=True))


def assert_same_tensors(whole, part, feeds):
    onnx.checker.check_model(part, full_check=True)
    listed = {value.name for value in (*whole.graph.input, *whole.graph.output)}
    whole.graph.output.extend(value for value in (*part.graph.input, *part.graph.output) if value.name not in listed)
    expected = feeds | results(whole, feeds)
    for name, value in results(part, expected).items():
        np.testing.assert_allclose(value, expected[name], rtol=1e-4, atol=1e-5)


def saved_apart(folder):
    folder.mkdir(exist_ok=True)
    onnx.save(weighted(), folder / "m.onnx", save_as_external_data=True, location="m.data")
    return tensors.load(folder / "m.onnx", folder / "m.onnx")


@pytest.mark.parametrize(
    ("names", "inputs"), [(["A"], "x"), (["C"], "xb"), (["A", "Y"], "x"), (["node_of_p"], "ca"), (["F/inner"], "d")]
)
def test_a_part_gives_the_same_tensors_as_the_whole(names, inputs, tmp_path):
    part = cut.cut(saved_apart(tmp_path), names, tmp_path / "m.onnx").model
    assert {value.name for value in part.graph.input} == set(inputs)
    assert_same_tensors(weighted(), part, {"x": np.random.default_rng(1).random((3, 20), "f")})


@pytest.mark.parametrize(("location", "problem"), [("gone.data", "is missing"), ("../m.data", "outside")])
def test_weights_out_of_reach_become_inputs(location, problem, tmp_path):
    saved_apart(tmp_path)
    model = saved_apart(tmp_path / "inner")
    model.graph.initializer[0].external_data[0].value = location
    part = cut.cut(model, ["A"], tmp_path / "inner" / "m.onnx")
    assert codes(part.notes) == ["missing-weights"] and problem in part.notes[0].message
    assert [value.name for value in part.model.graph.input] == ["x", "w"]


def test_a_model_that_inference_rejects_keeps_its_stated_types(tmp_path):
    model = weighted()
    model.graph.node.insert(0, helper.make_node("Mystery", ["x"], ["m"], domain="undeclared"))
    found = tensors.of_model(model, tmp_path)
    assert (found["x"].dims, found["w"].bytes) == (("n", 20), 1600)


def test_the_foreign_node_of_a_failed_build_is_cut_out(tmp_path):
    whole, random = onnx.load(real("xattn.onnx"), load_external_data=False), np.random.default_rng(0)
    for weight in whole.graph.initializer:
        if weight.data_location == TensorProto.EXTERNAL:
            weight.CopyFrom(numpy_helper.from_array(random.random(tuple(weight.dims), "f") / 50, weight.name))
    model, target = tmp_path / "xattn.onnx", tmp_path / "part.onnx"
    onnx.save(whole, model)
    arguments = ("show", "{ForeignNode*", real("xattn_failed.build.log"), "--onnx", model, "-o")
    done = cli(*arguments, target)
    assert done.status == 0 and "workspace" in done.out
    shapes = {
        value.name: [dim.dim_value or 2 for dim in value.type.tensor_type.shape.dim] for value in whole.graph.input
    }
    assert_same_tensors(whole, onnx.load(target), {name: random.random(shape, "f") for name, shape in shapes.items()})
    before = model.read_bytes()
    assert "one of the input files" in cli(*arguments, model).err
    assert model.read_bytes() == before
