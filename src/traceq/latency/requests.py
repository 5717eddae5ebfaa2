"""A trace's requests with their parts: the value that every answer about latency starts from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from traceq.latency import find, members, parts, program_ranges
from traceq.latency.find import Choice, Tie
from traceq.latency.members import Members, Windows
from traceq.latency.parts import QUEUED, Parts
from traceq.latency.program_ranges import ProgramRanges
from traceq.records.events import Array, Strings
from traceq.records.samples import TraceTables
from traceq.results import PARTS, PartName
from traceq.timeline.arrays import pick, quantile_by, total_by

SLOW_RATIO = 1.5  # of the median
SLOW_DEVIATIONS = 5  # median ones, which a large minority of slow requests does not widen