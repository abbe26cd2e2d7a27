"""Holds a file's rows until its end is known, then leaves out its summary rows and verifies its control totals."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.text import count, shorten
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.arrivals import Arrival
from milkrun.tasks.load.batches import LINE, BadRow, Batch, InputFile, TableFrame, data_columns
from milkrun.tasks.load.rejects import REJECTS, Rejects, as_table
from milkrun.tasks.load.spool import Spool
from milkrun.tasks.load.summaries import declared
from milkrun.tasks.load.summaries.jury import FOOTER_ROWS, verdicts_on
from milkrun.tasks.load.summaries.rows import FileRows
from milkrun.tasks.load.summaries.screen import Screen
from milkrun.tasks.load.summaries.verdicts import Verdict

# Rows of another width may be subtotals, but not without end: these are held as Python objects.
_MOST_BAD_ROWS_HELD = 100_000
_MARKED = Verdict("proved", ["the workbook marks it as a totals row"])


class WholeFile:
    def __init__(self, source: InputFile, arrival: Arrival, rejects: Rejects) -> None:
        self._source, self._spec, self._arrival, self._rejects = source, source.spec, arrival, rejects
        self._held = Spool(source.scratch / f"held-{source.number}", source.stop)
        self._frame: TableFrame | None = None
        self._screen: Screen | None = None
        self._bad: list[BadRow] = []
        self._bad_reported = 0
        self._is_refused = False
        # The lines that are not to be loaded, as bad rows or not.
        self._removed: list[int] = []
        self.row_count = 0
        self.notes: list[str] = []
        # By column, the decimal mark that its total relies on.
        self.marks: dict[str, str] = {}

    def add(self, batch: Batch) -> Iterator[pa.Table]:
        """Yields the rows that need not wait."""
        self._frame = batch.frame
        self._bad += batch.bad
        self.row_count += len(batch.rows)
        searches = batch.frame and self._spec.totals != "keep"
        if not (searches or self._declares()):
            self._report(len(self._bad))
            yield batch.rows
            return
        self._held.add(batch.rows)
        if searches and (width := len(data_columns(batch.rows))):
            self._screen = self._screen or Screen(width, self._spec.null_values, self._source.usual_total)
            self._screen.add(batch.rows)
        if len(self._bad) > _MOST_BAD_ROWS_HELD:
            self._report(len(self._bad) - FOOTER_ROWS - self._spec.skip_footer)

    def refuse(self, error: MilkrunError) -> None:
        self._is_refused = True
        self._rejects.refuse_file(self._source.number, error)

    def finish(self) -> Iterator[pa.Table]:
        """Yields the other rows."""
        if self._held.schemas and not self._is_refused:
            try:
                self._examine()
            except Stopped:
                raise
            except MilkrunError as error:
                self.refuse(error)
        self._report(len(self._bad))
        for rows in self._held.drain():
            if self._removed:
                rows = rows.filter(pc.invert(pc.is_in(rows[LINE], pa.array(self._removed, pa.int64()))))
            yield rows

    def _declares(self) -> bool:
        return bool(self._spec.skip_footer or self._spec.trailer is not None or self._spec.control_file)

    def _report(self, many: int) -> None:
        if many > 0:
            bad, self._bad = self._bad[:many], self._bad[many:]
            self._bad_reported += many
            self._rejects.add(as_table(bad), bad[0].advice, has_good_rows=bool(self.row_count))

    def _examine(self) -> None:
        spec, screen, frame = self._spec, self._screen, self._frame or TableFrame(0)
        has_hints = self._bad or frame.marked_totals or frame.marked_sums
        if not (self._declares() or (screen and (has_hints or screen.is_suspect(self._held)))):
            return
        rows = FileRows(self._held, self._bad, frame, self._source)
        if (end := len(rows) - spec.skip_footer) < 0:
            raise MilkrunError(
                f'{self._source.name} has {count(len(rows), "line")} below its header, and "skip_footer" leaves out '
                f"{spec.skip_footer:,}; it may have been cut short, so ask its sender for a complete one"
            )
        left_out = dict.fromkeys(range(end, len(rows)), 'a line of "skip_footer"')
        controls = []
        if spec.trailer is not None:
            controls.append(("trailer", "its trailer", declared.read_trailer(rows, end := end - 1, self._source)))
            left_out[end] = "the trailer"
        if spec.control_file:
            controls.append(("control_text", *declared.read_control_file(self._arrival, self._source)))
        verdicts: dict[int, Verdict] = {}
        if screen:
            marked = {at for at in rows.positions_of(frame.marked_totals) if at < end}
            verdicts = verdicts_on(rows, end, marked)
            verdicts |= dict.fromkeys(marked, _MARKED)
        self._follow(rows, dict(sorted(verdicts.items())), left_out)
        gone = {*left_out, *verdicts}
        marks = {place: mark for each in verdicts.values() if each.tally for place, mark in each.tally.marks.items()}
        for key, holder, stated in controls:
            marks |= declared.verify(stated, rows, gone, self._bad_reported, key, holder, self._source)
            if stated:
                self.notes.append(f"{self._source.name} agrees with {holder}")
        self.marks = {rows.names[place]: mark for place, mark in marks.items() if rows.depends_on_mark(place, gone)}

    def _follow(self, rows: FileRows, verdicts: dict[int, Verdict], left_out: dict[int, str]) -> None:
        spec, name, number = self._spec, self._source.name, self._source.number
        fetched = {at: (cells, raw) for at, cells, raw in rows.fetch({*left_out, *verdicts})}
        self._removed = [rows.line(at) for at in fetched]
        gone = set(self._removed)
        self._bad = [self._advised(row, rows, len(fetched)) for row in self._bad if row.line not in gone]
        self.row_count -= len(fetched.keys() - rows.misfits)
        record = [BadRow(number, rows.line(at), f"left out: {what}", fetched[at][1]) for at, what in left_out.items()]
        label = ""
        for at, verdict in verdicts.items():
            (cells, raw), what = fetched[at], "a total" if verdict.tally or verdict is _MARKED else "a note"
            signs = list(verdict.signs)
            if verdict.tally and verdict.tally.agreed:
                signs.append("it adds up but for rounding" if verdict.tally.is_rounded else "it adds up")
            # The footer must hold no data, on this day or the next.
            is_in_footer = all(below in fetched for below in range(at, len(rows)))
            skip = Advice("to leave it out unchecked", {"skip_footer": len(rows) - at})
            ways = [skip] if is_in_footer and spec.trailer is None else []
            ways += [] if at in rows.misfits else [Advice("if it is data", {"totals": "keep"})]
            if verdict.outcome == "disagrees":
                assert verdict.tally
                if spec.on_error == "abort":  # A broken row is the likelier cause.
                    self._report(len(self._bad) if any(row.line < rows.line(at) for row in self._bad) else 0)
                raise refusal(
                    f"{name}:{rows.line(at)}: the row looks like a total, but {verdict.tally.wrong[0]} "
                    f"(the row: {shorten(raw, 80)!r}). {declared.MISSING}",
                    [*self._as_trailer(rows, at, cells, len(fetched)), *ways],
                    file=name,
                    line=rows.line(at),
                )
            if spec.totals == "drop" or (verdict.outcome == "proved" and spec.totals != "reject"):
                record.append(BadRow(number, rows.line(at), f"left out: {what}, since {' and '.join(signs)}", raw))
                label = cells[0] if verdict.tally and verdict.tally.adds_up else label
            else:
                ways.insert(0, Advice(f"if it is {what}", {"totals": "drop"}))
                reason = f"the row looks like {what}, since {' and '.join(signs)}"
                self._bad.append(BadRow(number, rows.line(at), reason, raw, ways))
        self._bad.sort(key=lambda row: row.line)
        # The table remembers it, unless rows of data have it too, as they do the name of their group.
        if label and not any(map(str.isdigit, label)) and pc.sum(pc.equal(rows.column(0), label)).as_py() == 1:
            self._source.understood["total"] = label
        if record:
            record.sort(key=lambda row: row.line)
            self._rejects.keep_on_record(record)
            first = f"{name}:{record[0].line} {shorten(record[0].raw, 60)!r} was {record[0].reason}"
            others = f"; so {'was' if len(record) == 2 else 'were'} {count(len(record) - 1, 'other row')}"
            self.notes.append(f"{first}{others if record[1:] else ''} (see {REJECTS})")

    def _advised(self, row: BadRow, rows: FileRows, others: int) -> BadRow:
        """A last line of another width may be a footer that nothing proves."""
        if self._declares() or not self.row_count or len(rows.misfits) > others + 1:
            return row
        if len(rows) > others and row.line == rows.line(len(rows) - 1):
            footer = Advice("if it is a footer", {"skip_footer": 1})
            may_be_data = rows.delimiter in row.raw or any(map(str.isdigit, row.raw))
            return row._replace(advice=[*row.advice, footer] if may_be_data else [footer, *row.advice])
        return row

    def _as_trailer(self, rows: FileRows, at: int, cells: list[str], others: int) -> list[Advice]:
        """For a last line whose count is too high by the header, or the header and itself."""
        if at != len(rows) - 1 or self._declares() or any(set(cell) & set("{}*") for cell in cells):
            return []
        text = rows.delimiter.join(cells).rstrip(rows.delimiter)
        for extra, what in ((1, "the header"), (2, "the header and this line")):
            before, found, after = text.rpartition(str(len(rows) - others + extra))
            if found and not any(map(str.isdigit, before + after)):
                return [Advice(f"if the count includes {what}", {"trailer": f"{before}{{rows+{extra}}}{after}"})]
        return []
