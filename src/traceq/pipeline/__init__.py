"""From the files of a run to its record. Start reading at build.py."""
