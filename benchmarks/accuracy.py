"""How well traceq finds the nodes of TensorRT 10 layers from their names, judged by the Metadata that it is denied.

python benchmarks/accuracy.py [-v]
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import traceq

SAMPLES = Path(__file__).parent.parent / "sample_traces"
MODELS = ("encoder", "xattn", "detector")


def score(model, verbose=False):
    truth = traceq.open(SAMPLES / "trt10" / f"{model}.build.log.xz").attribute().engines[0].steps
    with tempfile.TemporaryDirectory() as folder:
        names_only = Path(folder) / "layers.json"
        names_only.write_text(json.dumps({"Layers": [step.layer for step in truth]}))
        found = traceq.open(names_only, onnx=SAMPLES / f"{model}.onnx").attribute().engines[0].steps
    counts = Counter()
    for true, step in zip(truth, found, strict=True):
        stated = set(true.nodes) - set(true.inferred)
        right = stated & set(step.nodes)
        counts.update(claimed=len(step.nodes), right=len(right), layers=bool(stated), hit=bool(right))
        if verbose and (len(right) < len(step.nodes) or (stated and not right)):
            print(f"{step.layer}\n  true  {true.nodes}\n  found {step.nodes}")
    return counts


def main():
    scores = {model: score(model, "-v" in sys.argv) for model in MODELS}
    scores["all"] = sum(scores.values(), Counter())
    print("| Model | Claimed nodes that are right | Layers that get a right node |\n|---|---|---|")
    for model, c in scores.items():
        print(
            f"| {model} | {c['right'] / c['claimed']:.1%} ({c['right']} of {c['claimed']}) "
            f"| {c['hit'] / c['layers']:.1%} ({c['hit']} of {c['layers']}) |"
        )


if __name__ == "__main__":
    main()
