"""Totals, trailers and notes are left out on evidence, and their figures are verified."""

from functools import partial

import pytest
from support.advice import load_as_advised

from milkrun.config.model.load import Load
from milkrun.core.control_text import ControlText
from milkrun.tasks.load import spool
from milkrun.tasks.load.readers import csv_head, csv_syntax

FEED = "ref,name,amt/A1,x,15.00/A2,y,7.25/A3,z,101.10"
PAIRS = "name,amt/Ann,15.00/Bob,7.25/Cy,101.10"
REGIONS = "region,rep,amt/North,Ann,100/North,Bob,250/North Total,,350/South,Cy,50/South,Di,60/South Total,,110"
PIVOT = "rep,amt/North,123.35/Ann,15.00/Bob,7.25/Cy,101.10/South,60.45/Di,20.15/Ed,40.30"
STATEMENT = "day,text,amt/2026-03-01,rent,-500.00/2026-03-02,pay,1250.50/2026-03-03,food,-33.25"
# Di has a gap, and the amount of the row above.
REPEATING = (
    "name,city,amt/Ann,Ulm,15.10/Bob,Ulm,7.27/{0},,22.37/Cy,Kiel,{1}/Di,,{1}/Ed,Kiel,3.15/Flo,Kiel,8.17/{0},,{2}"
)


def write(project, lines, name="a.csv"):
    return project.write(name, lines.replace("/", "\n").encode() + b"\n")


@pytest.fixture
def load(project):
    return lambda lines, *options, code=0: project.cli(
        "load", write(project, lines), "--table", "t", *options, code=code
    )


def rows_in(project):
    return project.sql("select count(*) from t")[0][0]


def test_a_trailer_is_left_out_noted_and_kept_on_record_without_an_alert(shop):
    shop.pipeline("""
        on_failure: {to: ops@example.com}
        tasks:
          l: {load: {stage: inbox, pattern: "*.csv", table: t}}
    """)
    write(shop, f"{FEED}/TRAILER,3,123.35", "inbox/a.csv")
    assert "a.csv:5 'TRAILER,3,123.35' was left out" in shop.run().out
    assert shop.sql("select count(*), sum(amt) from t") == [(3, "123.35")]
    [(line, reason, raw)] = shop.sql("select line, reason, raw from milkrun.rejects")
    assert (line, raw) == (5, "TRAILER,3,123.35") and reason.startswith("left out: a total")
    assert shop.sql("select row_count, rejected_count from milkrun.loads") == [(3, 0)]
    assert shop.outbox() == []


@pytest.mark.parametrize(
    ("lines", "rows"),
    [
        (f"{FEED}/Rows:,3", 3),
        (f"{PAIRS}/Rows:,3", 3),
        (f"{PAIRS}/TRAILER,3,123.35", 3),
        (f"{FEED}/TRAILER,5,123.35", 3),
        (f"{FEED}/T,20260301,3,123.35", 3),
        (f"{FEED}/(3 rows)", 3),
        (f"{FEED}/Total,,123.35", 3),
        (f"{FEED}/Kokku,,123.35", 3),
        (f"{FEED}/,,123.35", 3),
        (f"{PAIRS}/Total,123.35", 3),
        (f"{PAIRS}//Summe,123.35/Prepared by: Ann,", 3),
        ("ref,name,amt/A1,x,15.00/TRAILER,1,15.00", 1),
        (REGIONS, 4),
        (f"{REGIONS}/Grand Total,,460", 4),
        (REGIONS.removesuffix("/South Total,,110"), 4),
        (REGIONS.replace("Total", "Summe").replace("0/", "1/").replace("351", "352").replace("110", "112"), 4),
        (f"{STATEMENT}//,Closing balance,717.25", 3),
        (f"{FEED}/-- end of export --", 3),
        (f"{PAIRS}/-- end of export --", 3),
        (f"{FEED}/-- end of export --,,", 3),
        (f"{FEED}//This report is confidential, and is meant for the addressee alone.", 3),
        (f"{FEED}/These figures are provisional and unaudited, may change, and bind nobody", 3),
        ("id,amt/1,1.33/2,1.33/3,1.33/Total,4.00", 3),
        ("id,qty,price/1,2,1.50/2,3,2.50/3,4,5.00/Total,9,3.00", 3),
        ('id,amt/1,"$1,234.50"/2,($9.23)/3,+15.00/Total,"$1,240.27"', 3),
        ("id;amt/1;1.234,50 €/2;20,25- €/3;−1,00 €/Summe;1.213,25 €", 3),
        ("id;amt/1;1.500/2;750/3;12/Summe;2.262", 3),
        (",ref,amt/,A1,15.00/,A2,7.25/,TRAILER,2,22.25", 2),
        ("type,id,amt/1,1001,15.00/1,1002,7.25/1,1003,101.10/9,3,123.35", 3),
        ("type,id,amt/D,1001,15.00/D,1002,7.25/D,1003,101.10/T,3,12335", 3),
        (PAIRS.replace("amt/", "amt/Total,123.35/"), 3),
        (f"{PIVOT}/Grand Total,183.80", 5),
        ("shop,text,amt/Total,,0.00", 0),
        ("area,rep,amt/" + "N,Ann,15.01/N,Bob,7.25/" * 30 + "N,Total,667.80" + "/S,Cy,3.10" * 60, 120),
        ("id,name,amt/(0 rows)", 0),
        (f"{FEED}/Total records: 3 Total amount: 123.35", 3),
        (f"{FEED}/Total: 123.35,,", 3),
        (f"{FEED}/Total records: 3; exported: 2026-03-01 14:32", 3),
        (f"{PAIRS}/Totals as of 2026-03-01 14:32,", 3),
        ("type,id,amt/1,1,10/1,2,20/1,3,50/3,3,80", 3),
        ("type,n,amt/D,2,15.00/D,5,7.25/D,1,101.10/EOF,3,123.35", 3),
        (f"{PAIRS}/-- end --,", 3),
        ("name,amt,off/Ann,15.00,/Bob,7.25,/Cy,101.10,/Total,123.35,0.00", 3),
        ("name,amt,share/Ann,15.01,33%/Bob,15.02,33%/Cy,15.04,33%/Total,45.07,100%", 3),
        ("t,name,amt/D,x,15.00/D,y,-7.25/D,z,101.10/T,,10885", 3),
        (f"{FEED}/Source: ledger,,/Unaudited,,", 3),
        (REPEATING.format("Total", "0.00", "11.32"), 6),
        (REPEATING.format("Total", "49.90", "111.12"), 6),
    ],
)
def test_two_signs_prove_a_summary_row(project, load, lines, rows):
    assert "left out" in load(lines, "--decimal", "," if ";" in lines else ".").text
    assert rows_in(project) == rows
    assert project.sql("select rejected_count from milkrun.loads") == [(0,)]


@pytest.mark.parametrize(
    "lines",
    [
        "name,n/a,1/b,2/c,3",
        "name,city,n/a,x,1/b,y,2/c,,3",
        "name,n/a,0/b,0/c,0",
        "name,n/A,100/B,200/C,300/D,600",
        "name,n/a,9.99/b,29.97/c,39.96",
        "name,amt/a,100.37/b,-100.37/c,55.21/d,55.21",
        "name,amt/a,12.34/b,56.78/c,-69.12",
        "name,amt,balance/a,10.17,10.17/b,20.21,30.38/c,,30.38",
        "name,n/Shell,10/BP,20/Total,15",
        "name,n/Shell,10/BP,20/Total,30/Eni,5",
        "name,n/Shell,10/BP,20/TotalEnergies,31",
        "name,city,n/a,x,1/b,y,2/Ann Lee,,",
        "name,n/a,5/b,2//c,4",
        "id,n/1,2/3,4/16a,",
        "name,city,n/a,x,1/b,y,2/(unknown),,",
        "sku,name,price/A1,Pen,1.50/A2,Ink,2.75/A3,Colgate Total,",
        "sku,name,price/A1,Pen,1.50/A2,Ink,2.75/A3,Total Gym,1299.00",
        "text,amt/payment,222.37/invoice,150.10/invoice,72.27/fee,3.10",
        f"{STATEMENT}/2026-03-04,,12.00",
        "state,account,name/NY,104233,Ann/NY,204511,Bob/NY,310021,Cy/NJ,003012,Di",
        "state,n/NY,5/NY,2/NY,7/TX,3",
        "shop,item,n/1,Ink,4/1,Pen,5/1,Pad,6/1,Cap,4/2,Tape,8",
        "sku,name,n/A1,Colgate Total,5/A2,Ink,2/A3,Pen,3",
    ],
)
def test_a_coincidence_neither_drops_a_row_nor_stops_the_load(project, load, lines):
    load(lines)
    assert rows_in(project) == len(list(filter(None, lines.split("/")))) - 1


@pytest.mark.parametrize("lines", [f"{PAIRS}/Kokku,123.35", "name,n/Shell,10/BP,20/Eni,30/Total,60/"])
@pytest.mark.parametrize(("choice", "key", "rows"), [(0, "totals", 3), (1, "skip_footer", 3), (2, "totals", 4)])
def test_one_sign_stops_the_load_with_keys_that_work(project, lines, choice, key, rows):
    assert list(load_as_advised(project, write(project, lines), choice)) == [key]
    assert rows_in(project) == rows


@pytest.mark.parametrize(
    ("lines", "options"), [(f"{PAIRS}/Kokku,123.35", ()), (f"{FEED}/TRAILER,3,123.35", ("--totals", "reject"))]
)
def test_a_doubtful_or_rejected_total_is_a_bad_row(project, load, lines, options):
    assert "a.csv:5: the row looks like a total" in load(lines, *options, code=1).err
    load(lines, *options, "--on-error", "continue")
    assert project.sql("select row_count, rejected_count from milkrun.loads") == [(3, 1)]


@pytest.mark.parametrize(
    "lines",
    [
        f"{PAIRS}/Total,200.00",
        f"{PAIRS}/Total,100.00",
        "name,amt/Ann,15.00/Bob,-7.25/Cy,-101.10/Total,-50.00",
        "name,city,amt/Ann,Ulm,15.00/Bob,Bonn,7.25/Cy,Kiel,101.10/Summe,,173.35",
        "type,id,amt/D,1001,15.00/D,1002,7.25/T,3,123.35",
        "name,amt/" + "Ann,15.00/Bob,17.25/" * 20 + "Summe,999.00",
        "shop,text,amt/Total,,50.00",
        f"{FEED}/Total,,123.45",
        f"{FEED}/Summe,,100.00",
        f"{FEED}/TRAILER,3,130.00",
        f"{FEED}/TRAILER,7,123.35",
        f"{PAIRS}/TRAILER,4,150.00",
        f"{FEED}/Rows:,4",
        f"{FEED}/Records: 9",
        f"{FEED}/Total: 999.35",
        f"{FEED}/Total records: 3 Total amount: 999.35",
        REGIONS.replace("North,Bob,250/", ""),
        REGIONS.replace("South,Di,60/", ""),
        REGIONS.replace(",350", ",351").replace(",110", ",111"),
    ],
)
@pytest.mark.parametrize("options", [(), ("--on-error", "continue", "--totals", "drop")])
def test_a_total_that_disagrees_stops_the_load(project, load, lines, options):
    assert "Rows may be missing" in load(lines, *options, code=1).err
    assert project.sql("show all tables") == []


@pytest.mark.parametrize(
    ("lines", "keys"),
    [
        (f"{FEED}/Rows:,4", {"trailer": "Rows:,{rows+1}"}),
        (f"{STATEMENT}//,Closing balance,917.25", {"skip_footer": 1}),
        (f"{PAIRS}/Goodbye", {"skip_footer": 1}),
        (f"{FEED}/Subtotal,,123.35/VAT,,24.67/Total,,148.02", {"skip_footer": 2}),
    ],
)
def test_the_advice_on_a_footer_that_cannot_be_verified_works(project, lines, keys):
    assert load_as_advised(project, write(project, lines)) == keys
    assert rows_in(project) == 3


@pytest.mark.parametrize(
    "lines",
    [
        "day,type,ref,amt/2026-03-02,Invoice,I1,450.25/2026-03-09,Invoice,I2,33.17/2026-03-30,Payment,,483.42",
        "title,year,n/Alien,1979,1/Heat,1995,2/Dune: Part Three,,",
        "id,text,amt/1,order,15.10/2,fee,7.27/3,,22.37",
        "name,kind,ref,amt/Pen,single,a,15.10/Ink,single,b,7.27/Gift set,bundle,,22.37",
        "country,code,pop/Germany,DE,83/France,FR,68/Saint Vincent and the Grenadines,,",
        "task,owner,hours/Backup,Ann,2/Deploy,Bob,5/Bug: login fails,,TBD",
        "title,n/Alpha,3/Beta,4/The boy who sailed the sea in a very small boat.,",
        "sku,size,colour/A1,S,red/A2,M,blue/A3,2,",
    ],
)
def test_a_row_that_may_be_data_is_never_dropped_unasked(project, lines):
    assert load_as_advised(project, write(project, lines), 2) == {"totals": "keep"}
    assert rows_in(project) == 3


@pytest.mark.parametrize(
    ("lines", "rows"),
    [
        (PIVOT, 5),
        (PIVOT.replace("amt/", "amt/All,183.80/"), 5),
        ("name,n/a,3/b,5/c,2/d,7/e,1/f,4/Gesamt,22", 6),
        (f"{STATEMENT}/2026-03-31,Closing balance,717.25", 3),
        (f"{PAIRS}/Total,123.35/Average,41.12", 3),
        ("k,amt/x,1e3/y,2.5e3/z,10/Total,3510", 3),
        ("name,hours/Ann,7:30/Bob,8:15/Total,15:45", 2),
        ("ref,name,amt/TRAILER,0,0.00", 0),
        ("ref,name,amt/No data found,,", 0),
        ("day,vendor,amt/2026-03-01,Total,0.00", 0),
        ("type,n,name/D,2,a/D,5,b/D,1,c/END,3,", 3),
        ("name,n,price/Ann,10,1.50/Bob,30,2.50/Cy,5,4.00/Total,45,2.44", 3),
        (f"{FEED}/,Source: ledger,", 3),
        ("type,amt/D,15.00/D,7.25/D,101.10/T,3", 3),
        (REPEATING.format("Summe", "0.00", "11.32"), 6),
    ],
)
def test_a_summary_row_with_thin_evidence_stops_the_load(project, lines, rows):
    assert load_as_advised(project, write(project, lines)) == {"totals": "drop"}
    assert rows_in(project) == rows


def test_a_table_knows_its_total_on_a_day_that_proves_nothing(project):
    def day(number, lines, code=0):
        file = write(project, f"name,city,amt/{lines}", f"{number}.csv")
        return project.cli("load", file, "--table", "t", code=code).text

    day(1, "Ann,Ulm,15.00/Bob,Bonn,7.25/Cy,Kiel,101.10/Summe,,123.35")
    day(2, "Ann,Ulm,450.00/Summe,,450.00")
    day(3, "Ann,Ulm,20.00/Bob,Ulm,30.00/Summe,,50.00")
    day(4, "Summe,,0.00")
    assert "Rows may be missing" in day(5, "Ann,Ulm,20.00/Summe,,21.00", code=1)
    assert project.sql("select count(*), sum(amt) from t") == [(6, "623.35")]


def test_later_files_of_one_load_know_the_total_of_the_first(project):
    first = write(project, "name,city,amt/Ann,Ulm,15.00/Bob,Bonn,7.25/Cy,Kiel,101.10/Summe,,123.35")
    project.cli("load", first, write(project, "name,city,amt/Ann,Ulm,450.00/Summe,,450.00", "b.csv"), "--table", "t")
    assert project.sql("select count(*), sum(amt) from t") == [(4, "573.35")]


@pytest.mark.parametrize(
    "lines",
    [
        f"{PAIRS}/Summe,123.35/Mittel,41.12",
        f"{PAIRS}/Summe,123.35/Mittel,41.12/Min,7.25/Max,101.10",
        f"{PAIRS}/Netto,123.35/MwSt,23.44/Brutto,146.79",
        f"{FEED}/Subtotal,,123.35/A4,,pending",
        "area,shop,amt/N,101,15.00/N,102,7.25/N,103,101.10/N,Total,123.35/S,104,3.10/S,105,4.20",
    ],
)
def test_what_may_be_a_footer_of_several_rows_stops_the_load(load, lines):
    assert "the row looks like a" in load(lines, code=1).err


@pytest.mark.parametrize("more", [10, 60])
@pytest.mark.parametrize(
    ("header", "start", "total"),
    [
        ("name", "Ann", "/Summe,123.35/"),
        ("name,city", "Ann,Ulm", 'Summe,"",123.35'),
        ("name,city", "Ann,Ulm", "Summe, ,123.35"),
        ("ref,area", "A7,Nord", "Summe,Nord,123.35"),
        ("a,b,c,d,rep", "N,x,x,x,Ann", "N,x,x,x,Total,123.35"),
    ],
)
def test_a_lone_subtotal_is_seen_however_many_rows_follow(project, load, header, start, total, more):
    above = "/".join(f"{start},{amount}" for amount in ("15.00", "7.25", "101.10"))
    below = "/".join(f"{start},{n}.37" for n in range(more))
    assert "left out" in load(f"{header},amt/{above}/{total}/{below}").text
    assert rows_in(project) == 3 + more


def test_a_declared_sum_must_agree_to_the_cent(load):
    assert "adds up to 123.35" in load(f"{FEED}/T,3,123.36", "--trailer", "T,{rows},{amt}", code=1).err
    assert "but for rounding" in load(f"{FEED}/Total,,123.36").text


def test_plain_subtotals_with_a_gap_stop_the_load(project):
    assert load_as_advised(project, write(project, REGIONS.replace("Total", "Summe"))) == {"totals": "drop"}
    assert project.sql("select sum(amt)::int from t") == [(460,)]


def test_a_total_among_negative_figures_is_found_far_from_the_top(project):
    amounts = [n * 37 % 201 - 100.25 for n in range(300)]
    lines = [
        "name,amt",
        *(f"{'abc'[n % 3]},{amount}" for n, amount in enumerate(amounts)),
        f"Kokku,{sum(amounts) + 0.17:.2f}",
    ]
    lines[1] = f"a,{amounts[0] + 0.17:.2f}"
    assert load_as_advised(project, write(project, "/".join(lines))) == {"totals": "drop"}
    assert rows_in(project) == 300


def test_a_file_whose_total_disagrees_is_skipped_whole(project):
    files = write(project, f"{FEED}/Total,,123.35"), write(project, f"{FEED}/Total,,200.00", "b.csv")
    project.cli("load", *files, "--table", "t", "--on-error", "skip_file")
    assert rows_in(project) == 3
    assert project.sql("select file, line from milkrun.rejects order by 1") == [("a.csv", 5), ("b.csv", None)]


@pytest.mark.parametrize("batch_bytes", [40, 333, 1 << 22])
def test_the_verdict_is_the_same_wherever_batches_are_cut(project, load, monkeypatch, batch_bytes):
    monkeypatch.setattr(csv_syntax, "BATCH_BYTES", batch_bytes)
    monkeypatch.setattr(csv_head, "_FIRST_READ", 32)
    monkeypatch.setattr(spool, "MEMORY_BUDGET", 2000)
    group = "Ann,x,90071992547409.93/Bob,y,0.01/" * 50
    lines = f"name,rep,amt/{group}Nord,,4503599627370497.00/{group}Süd,,4503599627370497.00/Alle,,9007199254740994.00"
    assert "Rows may be missing" in load(lines.replace("Bob,y,0.01/", "", 1), code=1).err
    load(lines)
    assert project.sql("select count(*), sum(amt) from t") == [(200, "9007199254740994.00")]


def test_skip_footer_leaves_out_lines_unchecked_and_keeps_them_on_record(project, load):
    assert "cut short" in load(FEED, "--skip-footer", 4, code=1).err
    load(f"{FEED}/A4,w,1.00//bye", "--skip-footer", 2)
    assert (rows_in(project), project.sql("select raw from milkrun.rejects")) == (3, [("A4,w,1.00",), ("bye",)])


@pytest.mark.parametrize(
    ("last", "trailer"),
    [
        ("A9,3,123.35", "A9,{rows},{AMT}"),
        ('"T","5",""', "T,{rows+2}"),
        ("T,2026-03-01,123.35,3,ok", "T,*,{amt},{rows},*"),
        ("T,123.35,3,5", "T,{amt},*"),
        ("T000003000000012335   ", "T{rows:6}{amt:12.2}"),
        ("EOF", "EOF"),
    ],
)
def test_a_declared_trailer_must_be_there_and_agree(project, load, last, trailer):
    options = "--trailer", trailer, "--on-error", "continue"
    assert "cut short" in load(FEED, *options, code=1).err
    if "{" in trailer:
        assert "Rows may be missing" in load(f"{FEED.replace('/A2,y,7.25', '')}/{last}", *options, code=1).err
    load(f"{FEED}/{last}", *options)
    assert rows_in(project) == 3


def test_a_declared_trailer_may_stand_alone_on_a_day_with_no_rows(project, load):
    load("ref,name,amt/TRAILER,0,0.00", "--trailer", "TRAILER,{rows},{amt}")
    assert rows_in(project) == 0


def test_a_trailer_that_names_no_column_says_which_there_are(load):
    assert '"amt"' in load(f"{FEED}/T,123.35", "--trailer", "T,{amnt}", code=1).err


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", "n,amt\n1,1.50\n2,2.25\n"), ("a.jsonl", '{"n": 1, "amt": 1.5}\n{"n": 2, "amt": 2.25}\n')],
)
def test_a_control_file_is_verified(project, name, content):
    options = "--control-file", "{stem}.ctl", "--control-text", "* count={rows} sum={amt}"
    command = partial(project.cli, "load", project.write(name, content), "--table", "t", *options)
    assert "lacks a.ctl" in command(code=1).err
    for text, said in [("2", "does not fit"), ("a count=12 sum=3.75", "counts 12"), ("a count=2 sum=4.75", "3.75")]:
        project.write("a.ctl", text)
        assert said in command(code=1).err
    project.write("a.ctl", b"file=a\r\ncount=2\r\nsum=3.75\r\n")
    assert "agrees with a.ctl" in command().text
    assert rows_in(project) == 2


@pytest.mark.parametrize("notation", ["T,{rows", "T,{}", "{rows}{amt}", "*", "", "{rows:6.2}"])
def test_a_notation_that_cannot_be_read_is_a_problem_of_its_key(notation):
    assert [key for key, _ in Load(table="t", trailer=notation).problems_apart_from_files()] == ["trailer"]


def test_a_star_never_takes_a_figures_digits_or_sign():
    assert [text for _, text in ControlText("*{rows} *{amt}").read("x113 y-12.50")] == ["113", "-12.50"]


@pytest.mark.parametrize(
    ("lines", "keys", "rows"),
    [
        ("id,amt/TRAILER,0,0.00", {"trailer": "TRAILER,{rows},{amt}"}, 0),
        ("id,name,amt/--,----,-----/1,Ann,15.00/2,Bob,7.25//(2 rows affected)", {}, 2),
        (" id | name | amt /----+------+-----/  1 | Ann  | 15.00/  2 | Bob  | 7.25/(2 rows)", {}, 2),
    ],
)
def test_what_a_program_prints_around_its_rows_needs_no_more_keys(project, lines, keys, rows):
    assert load_as_advised(project, write(project, lines), **keys) == keys
    assert rows_in(project) == rows


def test_a_lone_quote_below_an_indented_header_is_a_bad_row(load):
    assert "a.csv:2" in load(',name,amt/"', code=1).err


def test_a_cut_row_of_zeros_is_not_taken_for_a_trailer(load):
    assert "has 2 fields" in load("id,qty,amt/7,0", code=1).err


@pytest.mark.parametrize(
    ("lines", "keys", "rows"),
    [
        (f"{FEED}/T,5", {"trailer": "T,{rows}"}, 3),
        ("H0301000/D0010150/D0020072/D0031011/T0000003", {"widths": {"ref": 4, "n": 4}, "trailer": "T{rows:7}"}, 3),
        ("ab   12  /" * 25 + "cd   3", {"widths": {"ref": 5, "n": 4}}, 26),
        ("a,b,/" + "1,2,/" * 25 + "1,2,x", {}, 26),
    ],
)
def test_the_advice_on_an_odd_line_loads_every_row(project, lines, keys, rows):
    load_as_advised(project, write(project, lines), format="fixed" if "widths" in keys else "csv", **keys)
    assert rows_in(project) == rows


@pytest.mark.parametrize(
    ("earlier", "last", "keys", "total"),
    [
        (None, "Total;;2.550", {}, 2550),
        ("A0;x;1.25", "TRAILER;3;2.550", {}, 2550),
        ("A0;x;1.25", "T;3;2.550", {"trailer": "T;{rows};{v}"}, 2550),
        ("A0;x;1,25", "TRAILER;3;1351.200", {}, 1351.2),
    ],
)
def test_rows_load_with_the_decimal_mark_that_their_total_relies_on(project, earlier, last, keys, total):
    if earlier:
        project.cli("load", write(project, f"id;n;v/{earlier}", "0.csv"), "--table", "t")
    lines = f"id;n;v/A1;x;1.200/A2;y;817/A3;z;533/{last}"
    load_as_advised(project, write(project, lines if earlier else lines.replace(";", ",")), **keys)
    assert project.sql("select sum(v)::double from t where id <> 'A0'") == [(total,)]


@pytest.mark.parametrize("keys", [(), ("--trailer", "Total;;{v}")])
def test_a_total_that_adds_up_with_either_mark_settles_nothing(project, load, keys):
    project.cli("load", write(project, "id;n;v/A0;x;1,25", "0.csv"), "--table", "t")
    load("id;n;v/A1;x;1.200/A2;y;2.317/Total;;3.517", *keys)
    assert project.sql("select sum(v) from t") == [("3518.25",)]
