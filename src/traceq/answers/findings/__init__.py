"""One module a finding: its CODE, its thresholds, RAISED_WHEN for the docs, and find(), which writes its sentences."""
