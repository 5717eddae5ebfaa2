"""Output formats. Nothing here analyses, and every name from a file is treated as text."""
