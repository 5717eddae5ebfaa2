"""The answers about one run."""
