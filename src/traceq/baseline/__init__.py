"""A baseline: a run's engines and steps as small, sorted JSON, which stands in for its trace.

The keys and defaults in reader.py and writer.py are the format. They never follow a rename in the code.
"""

KEY = "traceq_baseline"
VERSION = 1
