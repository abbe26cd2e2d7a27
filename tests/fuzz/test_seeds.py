"""The fuzzer's targets still run, on the inputs that it starts from and on each of them cut short."""

import pytest
from fuzz import targets
from fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_reads_or_refuses_its_seeds(name):
    function, seeds = TARGETS[name]
    assert seeds
    for seed in seeds:
        function(seed)
        function(seed[: len(seed) * 2 // 3])


@pytest.mark.parametrize("name", ["csv", "fixed_width_and_trailers", "values", "json", "workbook"])
def test_a_readers_first_seed_loads(name, monkeypatch):
    """Otherwise the fuzzer would try nothing but the refusal."""
    prepare, prepared = targets.prepare, []
    monkeypatch.setattr(targets, "prepare", lambda *arguments: prepared.append(prepare(*arguments)))
    function, seeds = TARGETS[name]
    function(seeds[0])
    assert prepared
