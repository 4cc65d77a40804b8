"""CSV tables as spreadsheets save them: any separator, a title above the header, blank rows, decimal commas."""

import csv
import io
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NoReturn

import numpy as np
import pandas as pd

from eafl_des.model import limits
from eafl_des.model.arrays import Array, Indices, Mask
from eafl_des.model.errors import InputError, format_suggestion, format_value
from eafl_des.scenario.quantities import Kind, is_same_unit
from eafl_des.scenario.readers.containers import SIZE_REMEDY
from eafl_des.scenario.readers.text import decode_text

SEPARATORS = ",;\t|"
_ID_COLUMNS = ("id", "client", "access_point", "server")  # an id such as 1.1 does not determine the decimal mark
_CHUNK_ROW_COUNT = 1 << 18  # the parser makes a Python object of each cell in a chunk
_HEADING = re.compile(r"(.*?)\s*(?:[(\[（]\s*(.*?)\s*[)\]）])?", re.DOTALL)
_PLAIN_NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_NUMERIC = "[+-]?[0-9.,][0-9., \xa0\u202f'’]*(?:[eE][+-]?[0-9]+)?[^0-9]*"
_DIGIT_GROUP_SEPARATOR = "([0-9])[ \xa0\u202f'’]([0-9]{3})"
# Exported tables prefix an apostrophe to text that a spreadsheet would evaluate as a formula.
_FORMULA_ESCAPE = r"^'('*[=+\-@])"


@dataclass(frozen=True)
class TableLayout:
    """What a scenario states about a table whose own header is not sufficient."""

    section: str = ""  # the scenario table with these keys, for error messages
    headings: frozendict[str, str] = field(default_factory=frozendict)  # by column
    units: frozendict[str, str] = field(default_factory=frozendict)  # by column
    date_format: str | None = None  # for strptime
    date_order: str | None = None  # "day-first" or "month-first"


DEFAULT_LAYOUT = TableLayout()


def _parse_heading(cell: str) -> tuple[str, str]:
    """Return the column name, in lower case with underscores, and the unit."""
    match = _HEADING.fullmatch(cell.strip().lstrip("#").strip()[:200])
    assert match
    return re.sub(r"[\s_-]+", "_", match[1].lower()), match[2] or ""


class CsvTable:
    """A table's cells as text, indexed by column name and by line number in the file.

    Args:
        content: UTF-8 text.
        aliases: for each column to read, the other headings that it may have.
        is_header: whether a line with this set of columns is a complete header.
        first_line: the line number of the first line of `content`.
        layout: headings that replace the aliases, and units that the header omits.

    The headings of all other columns are listed in `unknown_headings`.
    """

    def __init__(
        self,
        content: bytes,
        aliases: Mapping[str, Sequence[str]],
        is_header: Callable[[set[str]], bool],
        first_line: int = 1,
        layout: TableLayout = DEFAULT_LAYOUT,
    ) -> None:
        text = decode_text(content)
        limits.TRACE_ROWS.check_amount(text.count("\n"), "the table", SIZE_REMEDY)
        self.layout = layout
        names = {alias: name for name in aliases if name not in layout.headings for alias in (name, *aliases[name])}
        names |= {_parse_heading(heading)[0]: name for name, heading in layout.headings.items()}
        header_index, self._separator, header = _find_header(text, names, is_header, layout)
        line = first_line + header_index
        content = text.split("\n", header_index)[-1].encode()
        del text  # a large table must not be held three times
        cells = _read_cells(content, line, self._separator, len(header))
        self.units: dict[str, str] = {}
        self.unknown_headings: list[str] = []
        self._cells = pd.DataFrame(index=cells.index)
        for index in cells:
            heading, unit = _parse_heading(header[index]) if index < len(header) else ("", "")
            if (name := names.get(heading)) in self.units:
                remedy = f", or select one with {layout.section}.columns" if layout.section else ""
                raise InputError(f"line {line} has two columns for {name!r}; remove one{remedy}")
            if name:
                self.units[name], self._cells[name] = layout.units.get(name, unit), cells[index]
                if unit and not is_same_unit(unit, self.units[name]):
                    raise InputError(
                        f"line {line}: the heading {format_value(header[index])} conflicts with the unit "
                        f"{self.units[name]!r} in [{layout.section}]; remove one of the two"
                    )
            elif index >= len(header) and (is_filled := cells[index] != "").any():
                raise InputError(f"line {is_filled.idxmax()} has more cells than the header; {_QUOTING_REMEDY}")
            elif heading:
                self.unknown_headings.append(heading)
        if self._cells.empty:
            raise InputError(f"there are no rows under the header in line {line}; add some")

    def __contains__(self, name: str) -> bool:
        return name in self.units

    def __len__(self) -> int:
        return len(self._cells)

    def filter_rows(self, mask: Mask) -> None:
        self._cells = self._cells[mask]

    def reject_rows(self, name: str, mask: Mask, message: str) -> None:
        """Raise an InputError for the first row in `mask`, if there is one."""
        if mask.any():
            self._raise_cell_error(name, self._cells.index[np.argmax(mask)], message)

    def _raise_cell_error(self, name: str, line: int, message: str) -> NoReturn:
        raise InputError(f"line {line}: {name} = {format_value(self._cells[name][line])}: {message}") from None

    def get_text(self, name: str) -> pd.Series:
        return self._cells[name]

    def read_names(self, name: str) -> pd.Series:
        """Return a column of ids as text: 007 is not 7, and NA is not a missing value."""
        cells = self._cells[name].str.replace(_FORMULA_ESCAPE, r"\1", regex=True)
        self.reject_rows(name, (cells == "").to_numpy(), "the cell is empty; fill it in or remove the row")
        self.reject_rows(name, cells.str.contains(r"[\x00-\x1f\x7f-\x9f]").to_numpy(), "control characters; retype it")
        if cells.iloc[-1].lower().rstrip(":") in ("total", "totals", "sum", "grand total"):
            self._raise_cell_error(
                name, cells.index[-1], "this looks like a row of totals; remove it, or rename the client"
            )
        return cells

    def factorize_ids(self, name: str, cells: pd.Series) -> tuple[Indices, pd.Index]:
        """Return each cell's index into the distinct ids, or -1 for a missing value, and those ids."""
        codes, ids = pd.factorize(cells)
        self.reject_rows(
            name,
            (codes >= 0) & ids.str.normalize("NFKC").str.casefold().duplicated()[codes],
            "an earlier id differs from this one only in letter case or Unicode form; "
            "spell them identically if they are one client, or rename one",
        )
        return codes, ids

    def read_numbers(self, name: str, kind: Kind, default_unit: str = "") -> Array:
        """Return a column in SI units. The unit is the cell's own, else the header's, else `default_unit`."""
        cells = self._normalize_numbers(name)
        is_plain = cells.str.fullmatch(_PLAIN_NUMBER).to_numpy()
        values = np.empty(len(cells))
        try:
            values[is_plain] = kind.to_si(
                cells[is_plain].astype("float64[pyarrow]").to_numpy(float), self.units[name] or default_unit
            )
        except InputError as error:
            raise InputError(f"the header of {name}: {error}") from None
        codes, distinct_cells = pd.factorize(cells[~is_plain])
        parsed = np.empty(len(distinct_cells))
        for code, cell in enumerate(distinct_cells):
            try:
                parsed[code] = kind.parse_value(cell)
            except InputError as error:
                message = str(error) if cell else "the cell is empty; fill it in for every row"
                self._raise_cell_error(name, cells.index[~is_plain][np.argmax(codes == code)], message)
        values[~is_plain] = parsed[codes]
        self.reject_rows(name, ~kind.is_in_range(values), f"this is out of range; {kind.range_remedy}")
        return values

    def _normalize_numbers(self, name: str) -> pd.Series:
        cells = self._cells[name]
        if cells.str.contains(_DIGIT_GROUP_SEPARATOR.replace("(", "(?:")).any():
            cells = cells.str.replace(_DIGIT_GROUP_SEPARATOR, r"\1\2", regex=True).str.replace(
                _DIGIT_GROUP_SEPARATOR, r"\1\2", regex=True
            )
        # Semicolons or decimal commas indicate a locale in which a point may be a thousands separator.
        marks = ",." if self._separator == ";" or self._has_commas else ","
        if not cells.str.contains(f"[{marks}]").any():
            return cells
        if not (decimal := self._decimal_mark):
            is_ambiguous = cells.str.match(rf"[+-]?[0-9]+[{marks}][0-9]").to_numpy()
            self.reject_rows(name, is_ambiguous, _AMBIGUOUS_MARK_MESSAGE)
            return cells
        thousands = "." if decimal == "," else ","
        is_grouped = cells.str.match(rf"[+-]?[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+(?:[^0-9{thousands}]|$)")
        has_conflict = cells.str.contains(thousands, regex=False) & ~is_grouped
        self.reject_rows(
            name, has_conflict.to_numpy(), f"other cells have {decimal!r} as their decimal mark; use one throughout"
        )
        return cells.str.replace(thousands, "", regex=False).str.replace(decimal, ".", regex=False)

    @cached_property
    def _numeric_cells(self) -> pd.Series:
        cells = pd.concat([self._cells[name] for name in self.units if name not in _ID_COLUMNS])
        return cells[cells.str.fullmatch(_NUMERIC)]

    @cached_property
    def _has_commas(self) -> bool:
        return bool(self._numeric_cells.str.contains(",", regex=False).any())

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The decimal mark, if at least one number in the table determines it."""
        cells = self._numeric_cells.str.replace(_DIGIT_GROUP_SEPARATOR, r"\1\2", regex=True)
        for mark, other_mark in (",.", ".,"):
            has_fraction = cells.str.match(rf"[+-]?[0-9{other_mark}]*[{mark}][0-9]+(?:[^0-9.,]|$)")
            may_group = cells.str.fullmatch(rf"[+-]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}[^0-9]*")
            grouped_twice = cells.str.match(rf"[+-]?[0-9]{{1,3}}(?:[{other_mark}][0-9]{{3}}){{2}}")
            if (has_fraction & ~may_group | grouped_twice).any():
                return mark
        return None


_QUOTING_REMEDY = "put quotes around cells that hold the separator, such as numbers with a decimal comma"
_AMBIGUOUS_MARK_MESSAGE = (
    "the mark could separate decimals or thousands, and no other cell determines which; "
    "remove thousands separators, or add a fourth decimal to one number"
)


def _find_header(
    text: str, names: Mapping[str, str], is_header: Callable[[set[str]], bool], layout: TableLayout
) -> tuple[int, str, list[str]]:
    """Return the index, separator and cells of the line, among the first 50, with the most headings in `names`."""
    candidates = []
    lines = text[:100_000].split("\n")[:50]
    for index, line in enumerate(lines):
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            columns = {names[heading] for heading, _ in map(_parse_heading, cells) if heading in names}
            candidates.append((columns, index, separator, cells))
    columns, index, separator, cells = max(
        candidates, key=lambda each: (is_header(each[0]), len(each[0]), len(each[3]))
    )
    for name, heading in layout.headings.items():
        if name not in columns:
            raise InputError(
                f"{layout.section}.columns.{name} = {format_value(heading)}: the table has no such column; "
                f"{format_suggestion(heading, cells)}"
            )
    if not is_header(columns):
        first_line = next((line for line in lines if line.strip()), "")
        found = f"the closest line names only {', '.join(sorted(columns))}" if columns else "no line names a column"
        remedy = f", or map its own headings to these with {layout.section}.columns" if layout.section else ""
        raise InputError(
            f"no header found: the file starts with {format_value(first_line)}, and {found}; "
            f"name the required columns, from {', '.join(dict.fromkeys(names.values()))}{remedy}"
        )
    return index, separator, cells


def _read_cells(content: bytes, line: int, separator: str, column_count: int) -> pd.DataFrame:
    """Return the rows under the header by line number, without blank rows, comments and repeated headers."""
    try:
        with pd.read_csv(
            io.BytesIO(content),
            sep=separator,
            names=range(column_count + 2),
            dtype="string[pyarrow]",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=_CHUNK_ROW_COUNT,
        ) as reader:
            chunks = (chunk.apply(lambda column: column.str.strip()) for chunk in reader)
            header = (first_chunk := next(chunks)).iloc[0]
            cells = pd.concat([_drop_rows_without_data(chunk, header) for chunk in chain([first_chunk], chunks)])
    except pd.errors.ParserError as error:
        reason = re.sub(r"(line|row) (\d+)", lambda m: f"line {int(m[2]) + line - (m[1] == 'line')}", str(error))
        raise InputError(
            f"{reason.rpartition('error: ')[2].strip()}; close every quote, and {_QUOTING_REMEDY}"
        ) from None
    return cells.set_axis(cells.index + line)


def _drop_rows_without_data(cells: pd.DataFrame, header: pd.Series) -> pd.DataFrame:
    rest_is_blank = (cells.iloc[:, 1:] == "").all(axis=1)
    is_blank = rest_is_blank & ((cells[0] == "") | cells[0].str.startswith("# "))
    return cells[~(is_blank | (cells == header).all(axis=1))]


def reject_unknown_columns(table: CsvTable, names: Sequence[str]) -> None:
    """Raise an InputError for an unknown heading, since a misspelled one would silently select a default."""
    for heading in table.unknown_headings:
        if not heading.startswith(("note", "comment", "remark", "unnamed")):
            raise InputError(
                f"there is no column {format_value(heading)}; {format_suggestion(heading, names)} Or name it 'note'"
            )
