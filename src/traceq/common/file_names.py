"""File names, where they become part of a result."""


def as_text(name: str) -> str:
    """Python keeps the bytes of a file name that are not UTF-8 as surrogates, which nothing can encode."""
    return name.encode(errors="replace").decode()
