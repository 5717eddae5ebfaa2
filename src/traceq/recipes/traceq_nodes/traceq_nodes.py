"""`nsys recipe traceq_nodes`. It may run in a Python that lacks traceq, so it calls the command."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from nsys_recipe.lib.args import Option
from nsys_recipe.lib.recipe import Recipe


class TraceqNodes(Recipe):
    @classmethod
    def get_argument_parser(cls) -> Any:
        parser = super().get_argument_parser()
        parser.add_recipe_argument(Option.INPUT, required=True)
        parser.add_recipe_argument("--onnx", action="append", default=[], help="The ONNX model; repeat it for several.")
        return parser

    def run(self, context: Any) -> None:
        super().run(context)
        if not (traceq := shutil.which("traceq")):
            sys.exit("error: this recipe needs the traceq command on PATH")
        query = Path(__file__).with_name("nodes.sql").read_text(encoding="utf-8")
        models = [f"--onnx={model}" for model in self.get_parsed_arg("onnx")]
        flags = [f"--query={query}", f"--output={self.add_output_file('nodes.parquet')}", "--format=csv", *models]
        with Path(self.add_output_file("nodes.csv")).open("wb") as table:
            done = subprocess.run([traceq, "batch", *flags, "--", *self.get_parsed_arg("input")], stdout=table)
        self.create_analysis_file()
        if done.returncode:
            print("warning: traceq could not read everything; see above, or the error column", file=sys.stderr)
