"""milkrun's own parsers, each as a function of bytes. Bad input may be refused; any other exception is a fault."""

import io
import shutil
import tempfile
import zipfile
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import permutations
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

from milkrun.api.load import load_spec
from milkrun.api.standalone import context_on_its_own
from milkrun.config.environment import environment_from
from milkrun.config.model.pipeline import Task
from milkrun.config.model.settings import Settings
from milkrun.config.pipelines import read_pipeline
from milkrun.config.schedules import schedule_from
from milkrun.core import sqltext
from milkrun.core.dateformats import date_pattern
from milkrun.core.errors import MilkrunError
from milkrun.core.formats import formatted
from milkrun.core.units import ByteSize, Duration, Margin, Rate
from milkrun.delivery.channels.mail import MailChannel
from milkrun.integrations.snowflake_tasks.importer.write import import_script
from milkrun.resources import Resources
from milkrun.tasks.command_output import lines_of
from milkrun.tasks.load.arrivals import Arrival
from milkrun.tasks.load.discover import local_sources
from milkrun.tasks.load.file_names import FeedNames, natural_key, sign
from milkrun.tasks.load.ledger import LedgerEntry
from milkrun.tasks.load.prepare import prepare
from milkrun.tasks.load.readers import cell_formats
from milkrun.tasks.load.target import Target, type_declared_as
from milkrun.warehouses.duckdb.dialect import DUCKDB
from milkrun.warehouses.types import TableName

# By name: the function, and inputs to start from.
TARGETS = {}


def target(*seeds):
    def register(function):
        TARGETS[function.__name__] = function, [each if isinstance(each, bytes) else each.encode() for each in seeds]
        return function

    return register


@contextmanager
def empty_project():
    root = Path(tempfile.mkdtemp(prefix="milkrun-"))
    try:
        (root / "pipelines").mkdir()
        with suppress(MilkrunError):
            yield environment_from(Settings(), root)
    finally:
        shutil.rmtree(root)


@target(
    "select 'a;b', $$c$$ /* d /* e */ */; -- f\ninsert into \"t\" values (E'\\'');",
    "begin if x then y; end if; end; `a`.b",
)
def sql(data):
    text = data.decode(errors="replace")
    for dialect in ("duckdb", "postgres", "snowflake", "bigquery"):
        for read in (sqltext.split_statements, sqltext.without_literals, sqltext.only_reads, sqltext.single_query):
            with suppress(MilkrunError):
                read(text, dialect)
    with suppress(MilkrunError):
        TableName.read(text)


@target(
    "1h30m",
    "2.5 GB",
    "5%",
    "10/s",
    "every 15m",
    "0 6 L * *",
    "business day -2 at 07:00",
    "DD/MM/YYYY %H",
    'A <a@b.c>, "x,y" <d@e.f>',
    "\x1b[31mred\x1b[0m\r50%\n",
)
def short_texts(data):
    text = data.decode(errors="replace")
    for read in (Duration.read, ByteSize.read, Margin.read, Rate.read, date_pattern, type_declared_as):
        with suppress(ValueError):
            str(read(text))
    with suppress(ValueError, MilkrunError):
        schedule_from(text, ZoneInfo("Europe/Paris"), None).next_after(datetime(2024, 3, 30, tzinfo=UTC))
    MailChannel.read_addresses(SimpleNamespace(redirect_to=True), text)
    list(lines_of(io.StringIO(text), lambda _: None))


@target(
    """schedule: daily
params: {n: [1, 2]}
tasks:
  get: &a {load: {stage: reports, pattern: "a_{{ run.date | strftime('%Y') }}.csv", table: t, mode: merge, key: id}}
  verify: {after: get, check: {table: t, rules: [not_null: id, {range: {column: n, min: 0}, allow: 1%}]}}
  out:
    after: [verify]
    for_each: [{x: 1}]
    report: {query: "from t {% if row.x %}where n = {{ params.n[0] }}{% endif %}", send: {to: "${TO}"}}
"""
)
def pipeline_file(data):
    with empty_project() as environment:
        (path := environment.root / "pipelines/p.yml").write_bytes(data)
        read_pipeline(environment, [path])


@target(
    """create file format f type = csv field_delimiter = ';' skip_header = 1;
create stage s url = 's3://b/p' file_format = f;
create task a schedule = 'USING CRON 0 6 * * * UTC' as
copy into t (x) from (select $1 from @s/d) pattern = '.*' purge = true;
create task b after a when system$stream_has_data('s') as begin truncate table u; call p(); end;
alter task b add after a; alter task a resume;"""
)
def snowflake_script(data):
    with empty_project() as environment:
        (path := environment.root / "script.sql").write_bytes(data)
        import_script(environment, path)


@target("x_31-12-2026_0930pm.csv\nx_1Jan27 (1).csv\n2027/03/Q1_part_10.csv")
def file_names(data):
    names = [name[:255] for name in data.decode(errors="replace").split("\n")[:5]]
    feed = FeedNames(names)
    for one, other in permutations(names, 2):
        feed.compare(one, other)
        sign(natural_key(one), natural_key(other))


@target(
    '#,##0.00 "CHF";[Red](0.0%);-',
    "yyyy-mm-dd h:mm:ss.000 AM/PM",
    b"\x09\x08\x02\x00\x00\x06\x1e\x04\x0a\x00\xa4\x00\x05\x00\x000 CHF\x0a\x00\x00\x00",
    b"\x2c\x0c\xa4\x00\x03\x00\x00\x000\x00 \x00h\x00",
    b"<numFmt formatCode='0 kWh'/>",
)
def number_formats(data):
    """As reports show them, and as workbooks store them."""
    code = data.decode(errors="replace")
    for kind, text in (("decimal", "-1234.565"), ("integer", "0"), ("timestamp", "2024-02-29 13:05:09.25")):
        formatted(text, kind, code)
    assert len(cell_formats._plain_xls(data)) == len(cell_formats._plain_xlsb(data)) == len(data)
    cell_formats._plain_xml(data)


def load(data, name, **keys):
    """Reads, types and converts the file as a load into a new table would."""
    with empty_project() as environment:
        (path := environment.root / name).write_bytes(data)
        spec = load_spec("t", keys)
        context = context_on_its_own(Resources(environment), "load", Task(load=spec))
        declared = {column: type_declared_as(text) for column, text in spec.columns.items()}
        (source,) = local_sources(context, [path])
        arrival = Arrival(
            source, path, LedgerEntry(name, name, source.file.version, "", len(data)), loaded_before=False
        )
        prepare(context, spec, Target(TableName(("t",)), DUCKDB, None, {}, declared, {}), [arrival], environment.root)


def with_options(data, options):
    """The first byte picks the keys."""
    return data[1:], options[data[0] % len(options)] if data else {}


_TABLE = "id,name,amount,day\n1,a,12.50,2024-01-31\n2,b,7.25,2024-02-01\n3,c,101.10,2024-02-02\n"


@target(
    "\0" + _TABLE + "Total,,120.85,\n",
    '\0Sales\n\na;b\n"x ""y""\r\nz";1.234,50\nNorth Total;1.234,50\n-- end --\n',
    "\1,Units,,Sales,\nk,2023,2024,2023,2024\na,1,2,3,4\n",
    "\2" + _TABLE + "T,3,120.85\n",
    '\0sep=|\n"a"|"b"\n""|="007"\n',
)
def csv(data):
    options = [
        {},
        {"header_rows": 2},
        {"trailer": "T,{rows},{amount}"},
        {"on_error": "continue", "short_rows": "pad"},
        {"header": False, "quotes": False, "skip_rows": 1, "skip_footer": 1},
        {"totals": "drop", "encoding": "cp1252", "trim": True},
    ]
    data, keys = with_options(data, options)
    load(data, "a.csv", **keys)


@target("T{rows:3}{n:5.2}\ncode n  \nAB   1.5\nCDé  2.5\nT00200400\n", "\nAB     1\n")
def fixed_width_and_trailers(data):
    trailer, _, data = data.partition(b"\n")
    keys = {"trailer": trailer.decode(errors="replace")} if trailer else {"header": False}
    load(data, "a.txt", format="fixed", widths={"code": 5, "n": 3}, **keys)


@target(
    "\0$1,234.50\n($9.23)\n+4",
    "\0" + "09-Mar-11\n25/04/2024 1:05 PM",
    "\1" + "12%\n1e5",
    "\2" + "45407\n25.03.24",
    '\0="00501"\n1 234,5 €',
)
def values(data):
    options = [
        {},
        {"percent": "fraction", "columns": {"v": "decimal(12,4)"}},
        {"date_format": ["excel", "%d.%m.%y"], "columns": {"v": "timestamptz"}},
        {"decimal": ",", "columns": {"v": "integer"}, "on_error": "continue"},
    ]
    data, keys = with_options(data, options)
    load(b"v\n" + data, "a.tsv", quotes=False, skip_rows=0, **keys)


@target(
    '\0[{"a": 1.10, "b": {"c": [1, null]}}, {"a": "x"}]',
    '\1{"a": 1}\n{"b": "\\u00e9"}\n',
    '\0{"meta": 1, "items": [{"a": true}]}',
)
def json(data):
    data, keys = with_options(data, [{}, {"on_error": "continue"}, {"records": "items"}])
    load(data, "a.jsonl" if "on_error" in keys else "a.json", **keys)


_MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


@target(
    '<row r="1"><c r="A1" t="s"><v>0</v></c><c r="B1" t="inlineStr"><is><t>n</t></is></c></row>'
    '<row r="2"><c r="A2" s="1"><v>45407</v></c><c r="B2"><f>1+1</f><v>2</v></c></row>'
    '\0#,##0.00 CHF\0fullCalcOnLoad="1"',
    '<row r="1"><c r="A1" t="s"><v>0</v></c></row><row r="2"><c r="A2"><v>1</v></c></row>'
    '<row r="3"><c r="A3"><v>2.5</v></c></row><row r="4"><c r="A4"><f>SUM(A2:A3)</f><v>3.5</v></c></row>',
)
def workbook(data):
    """A sheet's rows, a number format and the calculation's settings, in a sound archive."""
    rows, number_format, calculation = [*data.split(b"\0"), b"", b""][:3]
    parts = {
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_RELATIONS}"><sheets><sheet name="s" sheetId="1" r:id="r1"/>'
        "</sheets><calcPr %b/></workbook>".encode()
        % calculation,
        "xl/_rels/workbook.xml.rels": '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
        f'<Relationship Id="r1" Type="{_RELATIONS}/worksheet" Target="worksheets/sheet1.xml"/></Relationships>',
        "_rels/.rels": '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
        f'<Relationship Id="r1" Type="{_RELATIONS}/officeDocument" Target="xl/workbook.xml"/></Relationships>',
        "xl/worksheets/sheet1.xml": f"<worksheet {_MAIN}><sheetData>%b</sheetData></worksheet>".encode() % rows,
        "xl/sharedStrings.xml": f"<sst {_MAIN}><si><t>day</t></si></sst>",
        "xl/styles.xml": f'<styleSheet {_MAIN}><numFmts><numFmt numFmtId="164" formatCode="%b"/></numFmts>'
        '<cellXfs><xf numFmtId="0"/><xf numFmtId="164"/></cellXfs></styleSheet>'.encode()
        % number_format,
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, contents in parts.items():
            archive.writestr(name, contents)
    load(packed.getvalue(), "a.xlsx")
