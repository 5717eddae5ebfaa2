"""Labels for steps from other files: an engine's layer info, or another trace of it. The fit is checked first."""

from collections import defaultdict
from collections.abc import Callable

from traceq.attribution.evidence import IDLE_TYPES, MOVER_CLASSES
from traceq.records.engine import Draft
from traceq.records.facts import Layer
from traceq.runtimes import layer_names

MIN_SHARED = 0.9  # of an engine's layer names, for a file to count as that engine's


def describe(step: Draft, layer: Layer) -> None:
    step.stated = layer.nodes or step.stated
    step.layer_type, step.tactic, step.format = layer.type, layer.tactic, layer.output_format
    step.inputs, step.outputs = layer.inputs, layer.outputs
    if layer.input_format and layer.output_format and layer_names.parse(layer.name).kind == "reformat":
        step.conversion = f"{_brief(layer.input_format)} → {_brief(layer.output_format)}"


def _brief(format_: str) -> str:
    return (
        format_.replace(" format", "").replace("Row major linear", "linear").replace("Channel major", "channel-major")
    )


def shares_names(steps: list[Draft], layers: list[Layer]) -> bool:
    """Whether the layers are this engine's. From TensorRT 10 a file lists a ForeignNode's ops in its place."""
    listed = {layer_names.bare(layer.name) for layer in layers}
    own = {(layer_names.bare(step.layer or ""), layer_names.bare(step.myelin_op or "")) for step in steps if step.layer}
    return bool(own) and sum(layer in listed or op in listed for layer, op in own) >= MIN_SHARED * len(own)


def by_name(steps: list[Draft], layers: list[Layer]) -> None:
    """Names can repeat, so the k-th range of a name takes the k-th layer of that name."""
    named: dict[str, list[Layer]] = defaultdict(list)
    regions: dict[str, list[Layer]] = defaultdict(list)
    for layer in layers:
        named[layer.name].append(layer)
        if (region := layer_names.region_of(layer.name)) is not None:
            regions[region].append(layer)
    unsuffixed: dict[str, list[Draft]] = defaultdict(list)
    for step in steps:
        name = step.myelin_op or step.layer or ""
        if name in named and (step.kind == "layer" or layer_names.parse(name).kind != "foreign"):
            describe(step, named[name].pop(0) if len(named[name]) > 1 and not step.continues else named[name][0])
        elif step.myelin_op and not step.continues:
            unsuffixed[step.layer or ""].append(step)
    for members in unsuffixed.values():
        for region, listed in regions.items():
            remaining = iter(listed)
            pairs = [
                (s, next((each for each in remaining if layer_names.bare(each.name) == s.myelin_op), None))
                for s in members
            ]
            if all(layer for _, layer in pairs):
                for step, found in pairs:
                    describe(step, found or Layer(""))
                del regions[region]
                break


def from_trace(steps: list[Draft], labelled: list[Draft]) -> bool:
    """By position, if the two launch the same kernels in the same order."""
    if [step.name for step in steps] != [step.name for step in labelled] or not any(step.layer for step in labelled):
        return False
    for step, source in zip(steps, labelled, strict=True):
        for name in (
            "layer",
            "myelin_op",
            "continues",
            "stated",
            "layer_type",
            "tactic",
            "format",
            "conversion",
            "ort_op",
        ):
            setattr(step, name, getattr(source, name))
    return True


def from_layers(steps: list[Draft], layers: list[Layer]) -> bool:
    """Lay the layers over the launches, in order. A step is labelled only if every way of doing so agrees on it."""
    layers = [layer for layer in layers if layer.type not in IDLE_TYPES and " [profile " not in layer.name]
    masks: dict[tuple[str | None, bool], int] = {}
    rules = []
    for layer in layers:
        key = (
            _usable_tactic(layer),
            layer.type in ("Reformat", "MyelinReformat") or layer_names.parse(layer.name).kind in MOVER_CLASSES,
        )
        if key not in masks:
            masks[key] = _mask(steps, _fits(*key))
        several = (
            (layer.type or "").startswith("Plugin")
            or layer.type == "Myelin"
            or layer_names.parse(layer.name).kind == "foreign"
        )
        rules.append((masks[key], several))
    if not any(any(key) for key in masks):
        return False  # nothing to check the fit by
    count = len(steps)
    forward = _boundaries(rules)
    if not forward[-1] >> count & 1:
        return False
    backward = _boundaries([(_mirror(mask, count), several) for mask, several in reversed(rules)])[::-1]
    cuts = [ahead & _mirror(behind, count + 1) for ahead, behind in zip(forward, backward, strict=True)]
    for layer, begins, ends in zip(layers, cuts, cuts[1:], strict=False):
        sure = steps[begins.bit_length() - 1 : (ends & -ends).bit_length() - 1]
        for index, step in enumerate(sure):
            step.layer, step.continues = layer.name, index > 0 and layer_names.parse(layer.name).kind != "foreign"
            if layer_names.parse(layer.name).kind != "foreign":
                describe(step, layer)
    return True


def _usable_tactic(layer: Layer) -> str | None:
    tactic = (layer.tactic or "").removesuffix("_by_fusion_tactic")
    return tactic if len(tactic) > 12 and not tactic.startswith(("0x", "__myelin_")) else None


def _fits(tactic: str | None, moves: bool) -> Callable[[Draft], bool]:
    return lambda step: (not tactic or tactic in step.name) and (not moves or step.class_ in (*MOVER_CLASSES, "cast"))


def _mask(steps: list[Draft], fits: Callable[[Draft], bool]) -> int:
    return int("".join("01"[fits(step)] for step in reversed(steps)) or "0", 2)


def _mirror(mask: int, width: int) -> int:
    return int(f"{mask:0{width}b}"[::-1], 2)


def _boundaries(rules: list[tuple[int, bool]]) -> list[int]:
    """After each layer, the set of numbers of launches that can have been used up, as bits."""
    reached = [1]
    for fits, several in rules:
        begins = reached[-1] & fits
        # Adding carries each beginning through its run of launches that fit.
        reached.append(((((begins + fits) ^ fits) | begins) & fits if several else begins) << 1)
    return reached
