"""Where a request's time goes, and why the slow ones are slow. docs/latency.md defines the words."""
