"""Read a table a piece at a time, from any point, while it may still be growing."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from fleetfit_core.errors import DataError
from fleetfit_core.readings import Reading, channel
from fleetfit_core.tables.cells import is_comment, split
from fleetfit_core.tables.delimited import Columns
from fleetfit_core.tables.layout import QUOTED_LINES, SAMPLE_ROWS, find_layout
from fleetfit_core.tables.records import parse_record
from fleetfit_core.tables.row import Row
from fleetfit_core.tables.workbook import workbook_as_text

LINE_BYTES = 256 * 1024
PIECE_ROWS = 1_000
_LINE_ENDS = (b"\n", b"\r")


class Place(NamedTuple):
    """How far a table has been read."""

    offset: int = 0  # bytes
    lines: int = 0
    header: tuple[str, ...] = ()  # in force at this point; empty for the one at the top


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def open_table(path: Path) -> BinaryIO:
    """The file, or a workbook's cells, as text for a `TableReader`."""
    if not is_workbook(path):
        return path.open("rb", buffering=0)
    with path.open("rb") as file:
        return io.BytesIO(workbook_as_text(file))


class TableReader:
    """Rows from delimited text or JSON lines. Memory does not grow with the file."""

    def __init__(
        self, file: BinaryIO, place: Place | None = None, columns: tuple[str, ...] = ()
    ) -> None:
        """`columns` name the cells if the file has no header."""
        self._given_names = columns
        self.place = place or Place()
        self.file = file
        self._columns: Columns | None = None
        self._separator: str | None = None  # None for JSON lines
        self._preamble: int | None = None  # None until the first row has been seen
        self._settled = False
        self._studied: tuple[int, bool] | None = None
        self.names: dict[str, str] = {}  # as written, by channel, for the columns met so far

    @property
    def header(self) -> tuple[str, ...]:
        """The names in force; none for JSON lines, or before the first row."""
        return self._columns.names if self._columns else ()

    def __iter__(self) -> Iterator[Row]:
        """Every remaining row of a finished file."""
        while rows := self.read(finished=True):
            yield from rows
        if self._preamble is None:
            raise DataError("it has no rows of numbers; expected UTF-8 CSV, JSON lines or xlsx")

    def read(self, *, finished: bool) -> list[Row]:
        """Up to PIECE_ROWS more rows. A last line with no line end is taken only if `finished`."""
        if not self._settled:
            self._study_head(finished)
        while self._preamble is not None:
            before = self.place
            rows = self._read_piece(self._preamble, finished)
            if rows or self.place == before:
                return rows
        return []

    def _study_head(self, finished: bool) -> None:
        """A file that has only begun says little, so this is repeated until it has said enough."""
        state = self.file.seek(0, io.SEEK_END), finished
        if state == self._studied:
            return
        head = self._head()
        full = len(head) == LINE_BYTES
        lines = head.splitlines(keepends=True)
        if lines and not lines[-1].endswith(_LINE_ENDS) and (full or not finished):
            lines.pop()
        texts = [_decoded(line) for line in lines]
        content = [i for i, text in enumerate(texts) if text.strip() and not is_comment(text)]
        records = [
            i for i in content[:SAMPLE_ROWS] if texts[i].lstrip().startswith(('{"', "{'", "{ "))
        ]
        if 2 * len(records) > len(content[:SAMPLE_ROWS]):
            self._columns, self._preamble = None, 0
        elif head.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise DataError("it is UTF-16 text; save it as UTF-8")
        elif head.lstrip().startswith((b"[\n", b"[\r", b"[{", b"{\n", b"{\r")):
            raise DataError("it is one JSON document; write one JSON object on each line instead")
        elif layout := find_layout(texts, self._given_names):
            self._columns = Columns(layout, self.place.header)
            self._separator, self._preamble = layout.separator, layout.preamble
            self._note_names(self._columns)
        elif full:
            raise DataError(f"its first {LINE_BYTES // 1024} KB hold no row of numbers")
        self._settled = self._preamble is not None and (full or len(content) > SAMPLE_ROWS)
        self._studied = state

    def _head(self) -> bytes:
        """The first bytes, past the zeros left by truncating a file under its logger."""
        start = self.file.seek(0)
        while (piece := self.file.read(LINE_BYTES)).startswith(b"\0"):
            start = self.file.seek(start + len(piece) - len(piece.lstrip(b"\0")))
        return piece

    def _read_piece(self, preamble: int, finished: bool) -> list[Row]:
        offset, count, header = self.place
        # The byte before the place tells whether it is inside a line, or inside a CR LF.
        self.file.seek(max(offset - 1, 0))
        previous = self.file.read(1) if offset else b"\n"
        piece = self.file.read(LINE_BYTES)
        full = len(piece) == LINE_BYTES
        if previous == b"\r" and piece.startswith(b"\n"):
            offset, piece = offset + 1, piece[1:]
        lines = piece.splitlines(keepends=True)
        if lines and not lines[-1].endswith(_LINE_ENDS) and (full or not finished):
            if full and len(lines) == 1:
                self.place = Place(offset + len(piece) - 1, count, header)
                return []
            lines.pop()

        rows: list[Row] = []
        index = 0
        while index < len(lines) and len(rows) < PIECE_ROWS:
            row, used = None, 1
            if index == 0 and previous not in _LINE_ENDS:
                if lines[0].strip():
                    row = Row(count + 1, {}, "it is too long, or it grew after it was read")
            elif count >= preamble:
                more_to_come = index > 0 if full else not finished
                row, used = self._parse(lines, index, count + 1, more_to_come)
                if not used:
                    break
            if row:
                rows.append(row)
            for line in lines[index : index + used]:
                offset += len(line)
                count += line.endswith(_LINE_ENDS)
            index += used
        self.place = Place(offset, count, self.place.header)
        return rows

    def _parse(
        self, lines: list[bytes], index: int, number: int, more_to_come: bool
    ) -> tuple[Row | None, int]:
        """The row that starts at `lines[index]`, and the lines it takes: 0 if unfinished."""
        text = _decoded(lines[index])
        if "\0" in text:
            return Row(number, {}, "it holds zero bytes, as a power cut leaves them"), 1
        if is_comment(text) or not text.strip():
            return None, 1
        if self._columns is None or self._separator is None:
            return self._record(number, text), 1
        used = 1
        while (cells := split(text, self._separator)) is None:
            if index + used == len(lines) and more_to_come:
                return None, 0
            if index + used == len(lines) or used == QUOTED_LINES:
                break
            text += " " + _decoded(lines[index + used])
            used += 1
        # A stray quote must not swallow the good rows between itself and the next one.
        if cells is None or (used > 1 and text.count('"') % 2):
            return Row(number, {}, "a quote is never closed"), 1
        names = self._columns.names
        row = self._columns.row(number, cells, ended=lines[index + used - 1].endswith(_LINE_ENDS))
        if self._columns.names != names:
            self.place = self.place._replace(header=self._columns.names)
            self._note_names(self._columns)
        return row, 1 if row and row.problem else used

    def _record(self, number: int, text: str) -> Row:
        try:
            record = parse_record(text.strip().removesuffix(","))
        except DataError as error:
            return Row(number, {}, str(error))
        reading: Reading = {}
        for name, value in record.items():
            key = channel(name)
            if len(self.names) < PIECE_ROWS:
                self.names.setdefault(key, name.strip())
            if value:
                reading[key] = value
        return Row(number, reading)

    def _note_names(self, columns: Columns) -> None:
        for key, name in zip(columns.channels, columns.names, strict=True):
            if key:
                self.names.setdefault(key, name)


def _decoded(line: bytes) -> str:
    """Bytes that are not UTF-8 become U+FFFD, which no number holds, so one line costs one row."""
    return line.decode(errors="replace").lstrip("\ufeff").rstrip("\r\n")
