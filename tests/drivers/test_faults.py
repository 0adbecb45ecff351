import pytest

from .campaign import KINDS, run_campaign
from .rig import CASES


@pytest.mark.parametrize("name", CASES)
def test_no_kind_of_fault_gives_a_wrong_value_or_a_hang(name):
    tally = run_campaign(name, len(KINDS), timeout=0.1)
    assert set(tally.faults) == set(KINDS)
    assert tally.errors > 0
    assert tally.wrong == []
    assert tally.overrun < 2.0  # a hang, not a busy machine; benchmarks/faults.py gives the figure
