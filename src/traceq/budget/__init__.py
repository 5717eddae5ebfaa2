"""Latency budgets: their format, the figures that they limit, judging a run, and writing a first one."""
