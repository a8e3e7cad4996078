"""A slice of the differential test. benchmarks/check_frames.py runs thousands of cases."""

import pytest
from differential import AV1_SEEDS, find_faults

# Each of these once gave a wrong frame, a wrong count or a false alarm.
FOUND_FAULTS = [60, 121, 125, 203, 255, 275, 342, 362, 560, 999, 1756, 1930]


@pytest.mark.slow
def test_cut_and_joined_videos_give_the_frames_of_a_plain_decode(tmp_path):
    count, faults = find_faults(
        [*range(24), *FOUND_FAULTS, *range(AV1_SEEDS, AV1_SEEDS + 6)], tmp_path
    )
    assert faults == []
    assert count >= 32
