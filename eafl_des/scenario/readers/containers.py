"""Container formats, chosen by the file suffix. Each is unpacked to the bytes that a reader parses."""

import csv
import io
import re
from collections.abc import Callable
from datetime import timedelta
from pathlib import PureWindowsPath
lazy import gzip
lazy import warnings
lazy import zipfile

import pandas as pd
lazy import openpyxl  # type: ignore[import-untyped]
lazy import pyarrow.parquet

from eafl_des.model import limits
from eafl_des.model.errors import InputError, format_value

SIZE_REMEDY = "reduce it to the data that the run needs"


def split_suffixes(name: str) -> tuple[str, str]:
    """Return the format suffix and the compression suffix in lower case: (".csv", ".gz") for "a.csv.gz"."""
    path = PureWindowsPath(name.lower())  # accepts both directory separators
    return (path.with_suffix("").suffix, ".gz") if path.suffix == ".gz" else (path.suffix, "")


def unpack_container(content: bytes, name: str) -> bytes:
    """Decompress a .gz file, and convert an .xlsx or .parquet table to CSV. Other content is returned unchanged.

    Raises InputError if the container is corrupt or the result exceeds `limits.FILE_BYTES`.
    """
    for suffix in reversed(split_suffixes(name)):
        if suffix in _UNPACKERS:
            try:
                content = _UNPACKERS[suffix](content)
            except InputError:
                raise
            except Exception as error:  # the libraries raise many exception types for a corrupt file
                raise InputError(
                    f"this is not a valid {suffix} file ({format_value(str(error))}); "
                    "export it again, or correct the file suffix"
                ) from None
            _check_size(len(content))
    return content


def _check_size(byte_count: int) -> None:
    limits.FILE_BYTES.check_amount(byte_count, "after decompression", SIZE_REMEDY)


def _decompress_gzip(content: bytes) -> bytes:
    return gzip.GzipFile(fileobj=io.BytesIO(content)).read(limits.FILE_BYTES.maximum + 1)


def _convert_parquet(content: bytes) -> bytes:
    metadata = pyarrow.parquet.read_metadata(io.BytesIO(content))
    limits.TRACE_ROWS.check_amount(metadata.num_rows, "the table", SIZE_REMEDY)
    _check_size(sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups)))
    table = pd.read_parquet(io.BytesIO(content))
    table = table.reset_index(drop=not any(table.index.names))
    for column in table.select_dtypes("timedelta"):
        table[column] = table[column].dt.total_seconds().map("{} s".format, na_action="ignore")
    return str(table.to_csv(index=False)).encode()


def _convert_workbook(content: bytes) -> bytes:
    """Convert the first visible worksheet, with one line for each row."""
    _check_size(sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()))
    output = io.StringIO()
    writer = csv.writer(output)
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no values
        worksheets = []
        for data_only in (True, False):
            workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)
            worksheets.append(next(each for each in workbook.worksheets if each.sheet_state == "visible"))
            worksheets[-1].reset_dimensions()  # some writers declare too small a range
        for values, formulas in zip(*(worksheet.rows for worksheet in worksheets)):
            for cell, formula in zip(values, formulas):
                if formula.data_type == "f" and cell.value is None and cell.data_type == "n":
                    raise InputError(
                        f"the formula in cell {formula.coordinate} has no stored result; "
                        "open the workbook in a spreadsheet program and save it"
                    )
            cells = [_format_cell(cell.value) for cell in values]
            while cells and not cells[-1]:
                cells.pop()
            writer.writerow(cells)
            _check_size(output.tell())
    return output.getvalue().encode()


def _format_cell(value: object) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if isinstance(value, float):  # a fourth decimal keeps 1.234 from being read as 1,234 next to decimal commas
        return re.sub(r"\.\d{3}$", r"\g<0>0", repr(value))
    return "" if value is None else " ".join(str(value).splitlines())


_UNPACKERS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": _decompress_gzip,
    ".parquet": _convert_parquet,
    ".xlsx": _convert_workbook,
}
