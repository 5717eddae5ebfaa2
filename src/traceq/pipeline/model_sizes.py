"""The graphs of an engine's models, with the sizes that this run gave their tensors."""

from collections.abc import Mapping

from traceq.graph.dataflow import Graph
from traceq.pipeline.run_record import RunRecord
from traceq.records.sizes import ModelSizes


def of_run(run: RunRecord, shapes: Mapping[str, tuple[int, ...]]) -> dict[int, list[tuple[Graph, ModelSizes]]]:
    """By engine; empty for one without a model. `shapes` are the user's, by the input's name."""
    raise NotImplementedError
