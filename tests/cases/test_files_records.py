"""Fixed-width files whose header and trailer records have fields of their own."""

import pytest
from support.advice import load_as_advised

import milkrun

KEYS = {"format": "fixed", "widths": {"type": 1, "account": 8, "name": 14, "cents": 10}}
PAYMENTS = [(28034063, "ACME LTD", 802798), (18470054, "BOLT GMBH", 124646), (76496171, "J SMITH", 472325)]
DETAILS = [f"D{account}{name:14}{cents:010}" for account, name, cents in PAYMENTS]
HEADER = "H20270102BANK".ljust(33)
TRAILER = f"T{len(PAYMENTS):06}{sum(cents for *_, cents in PAYMENTS):012}"


@pytest.mark.parametrize("header", [[], [HEADER]])
@pytest.mark.parametrize("trailer", [[], [TRAILER.ljust(33)], [TRAILER.ljust(33, "0")]])
def test_neither_record_loads_as_a_payment(project, header, trailer):
    file = project.write("pay.txt", "".join(f"{line}\n" for line in [*header, *DETAILS, *trailer]))
    keys = load_as_advised(project, [file], **KEYS)
    assert project.sql("select account::int, name, cents::int from t") == PAYMENTS
    assert (keys == KEYS) == (not header and not trailer)


def test_a_first_line_with_a_code_of_its_own_may_be_data(project):
    file = project.write("pay.txt", "".join(f"{line}\n" for line in ["H" + DETAILS[0][1:], *DETAILS]))
    assert load_as_advised(project, [file], 1, **KEYS) == KEYS | {"header": False}
    assert project.sql("select count(*) from t") == [(4,)]


@pytest.mark.parametrize("codes", ["123", "122", "ABB"])
def test_the_codes_of_branches_are_data(project, codes):
    lines = [f"{code}{line[1:]}\n" for code, line in zip(codes, DETAILS, strict=True)]
    assert load_as_advised(project, [project.write("pay.txt", "".join(lines))], **KEYS) == KEYS
    assert project.sql("select count(*) from t") == [(3,)]


@pytest.mark.parametrize("many", [0, 1])
def test_the_header_record_of_a_quiet_day_stops_the_load_too(project, many):
    lines = [HEADER, *DETAILS[:many], f"T{many:06}".ljust(33)]
    with pytest.raises(milkrun.MilkrunError, match=r"pay\.txt:1: this line has another record type"):
        milkrun.Project(project.root).load([project.write("pay.txt", "\n".join(lines))], "t", **KEYS)


def test_the_trailer_of_a_single_payment_does_not_load(project):
    lines = [HEADER, DETAILS[0], f"T{1:06}{PAYMENTS[0][2]:012}".ljust(33, "0")]
    load_as_advised(project, [project.write("pay.txt", "\n".join(lines))], **KEYS)
    assert project.sql("select account::int, name, cents::int from t") == PAYMENTS[:1]
