"""Commands that work on files: batches, trimmed traces and reports."""
