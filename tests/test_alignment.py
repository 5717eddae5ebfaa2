"""The bit arithmetic that lays layers over launches, against trying every way."""

from hypothesis import given
from hypothesis import strategies as st

from traceq.attribution.alignment import Piece, certain_stretches


def every_way(pieces, start, places):
    if not pieces:
        return [[]] if start == places else []
    ways = []
    for end in range(start + 1, places + 1 if pieces[0].several else min(start + 1, places) + 1):
        if not pieces[0].fits >> (end - 1) & 1:
            break
        ways += [[set(range(start, end)), *rest] for rest in every_way(pieces[1:], end, places)]
    return ways


@given(st.lists(st.builds(Piece, st.sampled_from([63, 62, 31, 55, 12, 3]), st.booleans()), min_size=1, max_size=4))
def test_a_place_is_a_pieces_only_if_every_way_agrees(pieces):
    ways, found = every_way(pieces, 0, 6), certain_stretches(pieces, 6)

    if ways:
        assert list(map(set, found)) == [set.intersection(*taken) for taken in zip(*ways, strict=True)]
    else:
        assert found is None
