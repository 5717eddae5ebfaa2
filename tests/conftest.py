import tempfile

import pytest
from hypothesis import HealthCheck, settings
from support import Trace, require

from traceq.nsight import programs

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", parent=settings.get_profile("seeded"), derandomize=False, max_examples=1000)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_folders(tmp_path_factory, monkeypatch):
    """Each test has a cache and a temporary folder of its own, and does not think it runs on GitHub."""
    for name in ("TRACEQ_CACHE_DIR", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path_factory.mktemp("own")))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)


@pytest.fixture
def trace(tmp_path):
    return Trace(tmp_path / "trace.sqlite")


@pytest.fixture
def write(tmp_path):
    def written(content, name="file.txt"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return written


@pytest.fixture
def budget(write):
    """From limits written on a line each, with ; between their keys."""
    return lambda *lines: write("".join(f"[[limit]]\n{line.replace('; ', chr(10))}\n" for line in lines), "b.toml")


@pytest.fixture(scope="session")
def nsys():
    return require(programs.installed("nsys"), "NVIDIA's nsys")[0].path


@pytest.fixture(scope="session")
def ncu():
    return require(programs.installed("ncu"), "NVIDIA's ncu")[0].path


@pytest.fixture
def rounds():
    """Of fuzzing: quick, unless --hypothesis-profile=long asks for more."""
    return settings().max_examples // 4
