"""Nodes from TensorRT 10's layer names alone: the targets on real engines, and the rules on small graphs."""

import json

import accuracy
import pytest
from support import model, steps_of

import traceq
from traceq.attribution.beam_search import Window, rivals, search
from traceq.attribution.frontier import Frontier
from traceq.attribution.matcher import Claim, match
from traceq.graph import onnx_file
from traceq.graph.dataflow import Graph

TWINS = [("q", "Add", ["x", "b"]), ("k", "Add", ["x", "c"]), ("scores", "MatMul", ["q", "k"])]


@pytest.mark.parametrize("name", accuracy.MODELS)
def test_names_alone_find_tensorrt_10s_nodes(name):
    counts = accuracy.score(name)

    assert counts["right"] >= 0.97 * counts["claimed"] > 0
    assert counts["hit"] >= 0.85 * counts["layers"] > 0


@pytest.fixture
def attributed(tmp_path, write):
    def steps(nodes, *layers):
        names = write(json.dumps({"Layers": [f"{layer}_myl0_{at}" for at, layer in enumerate(layers)]}))
        return steps_of(traceq.open(names, onnx=model(tmp_path / "m.onnx", nodes)))

    return steps


@pytest.fixture
def twins(tmp_path):
    path = model(tmp_path / "m.onnx", TWINS)
    return Graph(onnx_file.read(path, path))


def test_branches_that_look_alike_are_only_candidates(attributed):
    steps = attributed(TWINS, "__myl_Add", "__myl_Add", "scores")

    assert [step.nodes for step in steps] == [[], [], ["scores"]]
    assert [step.candidates for step in steps] == [["q", "k"], ["q", "k"], []]


def test_branches_that_fork_onto_streams_go_in_order(attributed):
    steps = attributed(TWINS, "__mye1", "__myl_Add", "__mye3", "__myl_Add", "scores")

    assert [step.nodes for step in steps] == [[], ["k"], [], ["q"], ["scores"]]


@pytest.mark.parametrize(("short", "long"), ["qk", "kq"])
def test_a_later_step_tells_two_branches_apart(attributed, short, long):
    nodes = [*TWINS[:2], ("repeat", "Expand", [long, "shape"]), ("scores", "MatMul", [short, "repeat"])]

    steps = attributed(nodes, "__myl_Add", "__myl_AddRepl", "scores")

    assert [step.nodes for step in steps] == [[short], [long, "repeat"], ["scores"]]
    assert not any(step.candidates for step in steps)


def test_named_consumers_tell_two_branches_apart(attributed):
    nodes = [*TWINS[:2], ("first", "MatMul", ["q", "w"]), ("second", "MatMul", ["first", "k"])]

    steps = attributed(nodes, "__myl_Add", "first", "__myl_Add", "second")

    assert [step.nodes for step in steps] == [["q"], ["first"], ["k"], ["second"]]


def test_the_compilers_own_moves_leave_a_branch_to_the_step_that_spells_it(attributed):
    nodes = [("mm", "MatMul", ["x", "w"]), ("bias", "Add", ["mm", "b"]), ("view", "Reshape", ["bias", "shape"])]
    nodes += [("turn", "Transpose", ["view"]), ("out", "MatMul", ["turn", "v"])]

    steps = attributed(nodes, "mm", "__myl_MoveReshTranResh", "__myl_AddReshTran", "out")

    assert [step.nodes for step in steps] == [["mm"], [], ["bias", "view", "turn"], ["out"]]


def test_a_lone_mul_is_no_sigmoid(attributed):
    nodes = [("conv", "Conv", ["x", "w"]), ("gate", "Sigmoid", ["conv"]), ("gated", "Mul", ["gate", "x"])]

    assert [step.nodes for step in attributed(nodes, "conv", "__myl_Mul")] == [["conv", "gate"], ["gated"]]


def test_a_pooling_layer_without_a_nodes_name(attributed):
    nodes = [("conv", "Conv", ["x", "w"]), ("pool", "MaxPool", ["conv"])]

    assert [step.nodes for step in attributed(nodes, "conv", "__mye26_pooling")] == [["conv"], ["pool"]]


def test_only_a_name_that_spells_all_its_work_can_tie(twins):
    def found(strict):
        add = Claim(codes=("Add",), strict=strict)
        return [(step.nodes, step.candidates) for step in match(twins, [add, add, Claim(named=(2,))])[:2]]

    assert found(strict=True) == [([], (0, 1)), ([], (0, 1))]
    assert found(strict=False) == [([1], ()), ([0], ())]


def test_a_trial_leaves_no_mark(twins):
    frontier = Frontier(twins, [(), (2,)])

    with frontier.trial():
        frontier.own([0, 1], 0)
        frontier.retire([0, 1])
        assert frontier.most_urgent(9) == [2]

    assert frontier.most_urgent(9) == [1, 0]
    assert frontier.owner == {2: 1}


def two_chains():
    """Add → Erf in slots 0 and 2, and again in slots 1 and 3."""
    needs, touches = [0, 0, 0b0001, 0b0010], [0b0100, 0b1000, 0b0001, 0b0010]
    return Window([0, 1, 2, 3], ["Add", "Add", "Erf", "Erf"], needs, touches, 0, [(1.2, 0b1111)])


def test_the_search_keeps_to_one_chain_and_finds_the_other_as_its_rival():
    window, codes = two_chains(), ("Add", "Erf")

    best = search(window, codes, ())

    assert best.taken == 0b0101
    assert [rival.taken for rival in rivals(window, codes, (), best)] == [0b1010]


def test_the_search_gives_nothing_for_codes_that_are_mostly_unexplained():
    assert search(two_chains(), ("Add", "Exp", "Sum"), ()) is None
