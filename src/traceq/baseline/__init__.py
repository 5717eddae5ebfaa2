"""A baseline: a run's engines and steps as small, sorted JSON, which stands in for its trace.

The keys and defaults in reader.py and writer.py are the format. They never follow a rename in the code.
A key that was added after the first release is optional, so every baseline is of format 1.
"""

KEY = "traceq_baseline"
VERSION = 1
