"""What each step's names say: the nodes they give outright, and the hints that the matcher can follow."""

import re
from dataclasses import dataclass, field

from traceq.attribution.matcher import Claim
from traceq.attribution.resolver import COUNTER, WRAPPER, Resolver
from traceq.graph.dataflow import Graph
from traceq.graph.operators import HEAVY, MATMULS, NORMS
from traceq.records.engine import Draft
from traceq.runtimes import layer_names, op_codes

NORMALISATION = re.compile(r"\(Unnamed Layer[_*] (\d{1,9})\) \[Normalization\]")
MOVER_CLASSES = ("copy", "reformat")
IDLE_TYPES = frozenset({"NoOp", "Constant", "TrainStation", "signal", "wait", "shape_call"})  # they launch nothing


@dataclass
class Evidence:
    kind: str  # as in layer_names.Name; "opaque" for a ForeignNode as a whole, "none" for a step with no layer
    nodes: list[str] = field(default_factory=list)
    pieces: tuple[str, ...] = ()
    stated: bool = False


def read(step: Draft, resolver: Resolver) -> Evidence:
    if step.layer is None and step.myelin_op is None:
        return Evidence("none")
    name = layer_names.parse(step.layer or "{ForeignNode[]}")
    kind, pieces = name.kind, name.pieces
    if kind == "foreign":
        kind, pieces = ("opaque" if step.kind == "layer" else "myelin"), layer_names.myelin_pieces(step.myelin_op or "")
    elif step.ort_op:
        kind, pieces = "ort", pieces if kind == "ort" else (step.layer or "",)
    elif step.layer in resolver.exact:  # a node's own name may look like anything
        kind, pieces = "layer", (step.layer or "",)
    if step.stated and kind != "reformat":
        nodes = [node if node in resolver.exact else resolver.node(node) or node for node in step.stated]
        resolver.matched.update(resolver.exact.intersection(nodes))
        return Evidence(kind, list(dict.fromkeys(nodes)), pieces, stated=True)
    if kind == "myelin" and step.class_ not in op_codes.OF_CLASS:
        # A MatMul's shuffles bear its name, but may be fused into a kernel that multiplies nothing.
        pieces = tuple(piece for piece in pieces if not (WRAPPER.match(piece) and _names_heavy(piece, resolver)))
    return Evidence(kind, resolver.nodes(pieces, kind == "myelin"), pieces)


def _names_heavy(piece: str, resolver: Resolver) -> bool:
    graph, node = resolver.graph, resolver.node(piece)
    return graph is not None and node is not None and graph.ops[graph.index[node]] in HEAVY


def mend_collisions(steps: list[Draft], found: list[Evidence], graph: Graph) -> None:
    """A node's second layer gets a counter, which can make it another node's name. That node then gets one too."""
    pieces = {piece for evidence in found for piece in evidence.pieces}
    displaced = {COUNTER.sub("", piece) for piece in pieces if piece not in graph.index} & pieces
    for step, evidence in zip(steps, found, strict=True):
        for index, node in enumerate(evidence.nodes):
            stem = COUNTER.sub("", node)
            ambiguous = node in displaced and node in evidence.pieces and not evidence.stated
            if ambiguous and stem != node and {node, stem} <= graph.index.keys():
                both_heavy = all(graph.ops[graph.index[name]] in HEAVY for name in (node, stem))
                pointwise = (step.layer or "").startswith("PWN(") or step.class_ == "pointwise"
                if both_heavy and (pointwise or f"{stem} + {node}" in (step.layer or "")):
                    evidence.nodes[index] = stem
        evidence.nodes = list(dict.fromkeys(evidence.nodes))


def claims(steps: list[Draft], found: list[Evidence], graph: Graph, resolver: Resolver) -> list[Claim]:
    result = [_claim(step, evidence, graph, resolver) for step, evidence in zip(steps, found, strict=True)]
    named = {node for claim in result for node in claim.named}
    # A GEMM with no name at all may be merged siblings, if there are more MatMuls than launches left to do them.
    spare = sum(op in MATMULS and graph.live[node] and node not in named for node, op in enumerate(graph.ops))
    if spare <= sum(claim.codes.count("Fc") for claim in result if not claim.named):
        for claim in result:
            claim.merges = False
    return result


def _claim(step: Draft, evidence: Evidence, graph: Graph, resolver: Resolver) -> Claim:
    claim = Claim([graph.index[node] for node in evidence.nodes if node in graph.index])
    claim.works = step.class_ not in MOVER_CLASSES and step.layer_type not in IDLE_TYPES
    if evidence.kind == "opaque" and not evidence.stated:
        ends = resolver.nodes(
            tuple(p for end in layer_names.parse(step.layer or "").pieces for p in layer_names.fused_pieces(end))
        )
        claim.ends = [graph.index[node] for node in ends]
    if evidence.stated or evidence.kind not in ("myelin", "ort"):
        return claim
    claim.partial = True
    if evidence.kind == "ort":
        op_type = step.ort_op or layer_names.parse(step.layer or "").target
        claim.works = op_type not in ("Reshape", "MemcpyToHost", "MemcpyFromHost")
        own_name = step.layer in graph.index and graph.ops[graph.index[step.layer]] == op_type
        claim.codes = () if own_name or step.continues else op_codes.of_ort(step.layer or "", op_type)
        return claim

    label = step.myelin_op or step.layer or ""
    spelled = op_codes.of_generated(layer_names.bare(label))
    if spelled is None and (claim.works or claim.named):  # TensorRT 8.6's own moves are layout, and no node
        spelled = op_codes.of_generated(step.name)
    if spelled is None:
        unnamed = not any(graph.ops[node] in HEAVY for node in claim.named)
        of_class = tuple(op_codes.OF_CLASS.get(step.class_, "").split()) if unnamed else ()
        spelled = of_class + op_codes.of_words(evidence.pieces)
        claim.merges = of_class == ("Fc",)
    claim.codes = () if step.continues else spelled
    claim.works &= bool(claim.codes) or step.kind != "layer"
    return claim


def normalisations(found: list[Evidence], graph: Graph) -> dict[int, list[int]]:
    """By step. TensorRT 8.6 numbers its unnamed layers in the model's order: the k-th number is the k-th node."""
    numbers = [{int(n) for piece in evidence.pieces for n in NORMALISATION.findall(piece)} for evidence in found]
    order = sorted(set().union(*numbers))
    named = {node for evidence in found for node in evidence.nodes}
    for ops in ({"LayerNormalization"}, NORMS):
        nodes = [
            node
            for node, op in enumerate(graph.ops)
            if op in ops and graph.live[node] and graph.names[node] not in named
        ]
        if len(nodes) == len(order):
            node_of = dict(zip(order, nodes, strict=True))
            return {
                step: [node_of[n] for n in sorted(each)]
                for step, each in enumerate(numbers)
                if each and not found[step].stated
            }
    return {}
