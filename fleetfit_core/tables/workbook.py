"""An xlsx workbook as tab-separated text, so that it is read like any other table."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterable
from contextlib import closing
from typing import BinaryIO

from fleetfit_core.errors import DataError

UNPACKED_BYTES = 200_000_000


def workbook_as_text(file: BinaryIO) -> bytes:
    """The visible sheet with the most numbers, one line for each of its rows."""
    import openpyxl  # here, as a node that reads no workbook should not pay for it in memory

    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > UNPACKED_BYTES:
                raise DataError(_too_large())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it drops
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                sheets = []
                for sheet in book.worksheets:
                    if sheet.sheet_state == "visible":
                        sheet.reset_dimensions()  # some programs record a wrong size
                        sheets.append(_as_text(sheet.values))
    except DataError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise DataError("it is not a readable xlsx workbook; save it again, or as CSV") from error
    return max(sheets, key=_digits, default=b"")


def _as_text(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t")
    for row in rows:
        writer.writerow("" if cell is None else " ".join(str(cell).splitlines()) for cell in row)
        if text.tell() > UNPACKED_BYTES:
            raise DataError(_too_large())
    return text.getvalue().encode()


def _digits(text: bytes) -> int:
    return sum(map(text.count, b"0123456789"))


def _too_large() -> str:
    return f"it unpacks to more than {UNPACKED_BYTES // 10**6} MB; save it as CSV"
