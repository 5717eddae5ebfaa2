"""Small helpers that know nothing of traces or models."""
