# Kept here because reading package metadata would slow every start. A test holds it to pyproject.toml.
VERSION = "0.1.0"
