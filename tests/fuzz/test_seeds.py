"""The fuzzer's targets still run, on the inputs that it starts from and on each of them cut short."""

import pytest
from fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_reads_or_refuses_its_seeds(name):
    function, seeds = TARGETS[name]
    assert seeds
    for seed in seeds:
        function(seed)
        function(seed[: len(seed) * 2 // 3])
