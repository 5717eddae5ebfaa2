"""Errors as people paste them: without a logger's prefix, over two lines, or with the reason far along the line."""

import pytest
from support import cli

RUNNING = "Non-zero status code returned while running Mul node. Name:'scale' Status Message: "
SIGNATURE = "/src/call.cc:9 void Call(T) [with T = int] " * 20
PASTES = [
    (f"{RUNNING}std::bad_alloc", "at scale (line 1), because memory ran out"),
    (f"{RUNNING}\narena.cc:3 Failed to allocate memory for requested buffer of size 64", "memory ran out"),
    (f"{RUNNING}{SIGNATURE}CUDNN failure 2: CUDNN_STATUS_ALLOC_FAILED", "memory ran out"),
    (f"{RUNNING}Failed to allocate memory for requested buffer of size {2**60}", "100 TB or more"),
    ("[ErrorCode:Fail] Failed to load shared library", "a library could not be loaded"),
    ("*** EP Error ***\nEP Error LoadLibrary failed with error 126", "(line 2), because a library"),
    ("coreReadArchive.cpp (9) - Serialization Error in check: 0 (Magic tag does not match)", "The run failed"),
    ("[W] [TRT] DLA lacks this type. Switching pick device type to GPU.", "1 layer falls back"),
]


@pytest.mark.parametrize(("paste", "expected"), PASTES, ids=range(len(PASTES)))
def test_a_paste_is_explained(tmp_path, paste, expected):
    log = tmp_path / "paste.log"
    log.write_text(paste + "\n", encoding="utf-8")
    assert expected in " ".join(cli("explain", log).out.split())
