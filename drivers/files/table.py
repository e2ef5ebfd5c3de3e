"""A column of numbers from a text file, as people and spreadsheets save them."""

import csv
import re
import unicodedata
from collections import Counter
from pathlib import Path

_NUMBER = re.compile(r"[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?")
_COMMA_PAIR = re.compile(r"[+-]?\d+(,\d+)?([eE][+-]?\d+)?")
_SPREADSHEET_ERROR = r"#(DIV/0!|N/A|[A-Z]+[!?])"
_REMARK = re.compile(rf"\s*(?!{_SPREADSHEET_ERROR})[#%]")
_VALUE_GONE_WRONG = re.compile(rf"[(+-]?\d[\d., ]*[)-]|n/?a|{_SPREADSHEET_ERROR}", re.IGNORECASE)
_SPACED_THOUSANDS = re.compile(r"[+-]?\d{1,3}( \d{3})+([.,]\d+)?")
_MAX_BYTES = 2**24

Row = tuple[int, list[str]]
"""A line's number and its cells."""


def read_column(path: Path, column: str | int | None, decimal: str | None) -> list[float]:
    """`column` is a heading or counts from 1. It may be None where there is no doubt."""
    if (size := path.stat().st_size) > _MAX_BYTES:
        raise ValueError(f"it has {size} bytes, too many for a curve; at most {_MAX_BYTES}")
    text = unicodedata.normalize("NFKC", path.read_text("utf-8-sig", errors="replace"))
    text = text.replace("\N{MINUS SIGN}", "-")
    if "\0" in text:
        raise ValueError("it is not UTF-8 text: save it as that or, if it is binary, set dtype")
    lines = [(at, line) for at, line in enumerate(text.split("\n"), 1) if line.strip(' \t,;"')]
    body = [(at, line) for at, line in lines if not _REMARK.match(line)]
    separator = _separator([line.strip() for _, line in body], decimal)
    rows = [(at, _cells(line, separator)) for at, line in body]
    patterns = [tuple(at for at, cell in enumerate(cells) if _is_number(cell)) for _, cells in rows]
    if not any(patterns):
        raise ValueError("it holds no numbers")
    counts = Counter(filter(None, patterns))
    numeric = max(counts, key=lambda pattern: (counts[pattern], len(pattern)))
    first = patterns.index(numeric)
    while first and _is_faulty_data(rows[first - 1][1], numeric[0]):
        first -= 1
    rows = rows[first:]
    if len(rows) == 1 and column is None:
        cells = [(rows[0][0], cell) for cell in rows[0][1][numeric[0] :] if cell]
        return _numbers(cells, decimal, separator)
    above = [_cells(line.lstrip("#% "), separator) for at, line in lines if at < rows[0][0]]
    # A row of units may lie between the headings and the numbers.
    named = [cells for cells in above if str(column).casefold() in map(str.casefold, cells)]
    index = _pick(rows, numeric, (named or above or [[]])[-1], column)
    width = max(Counter(len(cells) for _, cells in rows).most_common(1)[0][0], index + 1)
    for at, row in rows:
        if any(map(_is_number, row[width:])):
            raise ValueError(f"line {at} has more numbers than the others: {row[:8]}")
    return _numbers([(at, "".join(row[index : index + 1])) for at, row in rows], decimal, separator)


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or cell.lower() in ("nan", "inf", "-inf")


def _is_faulty_data(cells: list[str], first_numeric: int) -> bool:
    """Tells a bad first row, which must be reported, from a title, which is skipped."""
    leading = "".join(cells[first_numeric : first_numeric + 1])
    if all(_is_number(cell) or not cell for cell in cells):
        return True
    return bool(_VALUE_GONE_WRONG.fullmatch(leading)) or (_is_number(leading) and len(cells) > 1)


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = " ".join(line.split())
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise ValueError(f"it is not a table: {error}") from error
    cells = [cell.strip() for cell in cells]
    return [cell.replace(" ", "") if _SPACED_THOUSANDS.fullmatch(cell) else cell for cell in cells]


def _separator(lines: list[str], decimal: str | None) -> str:
    with_digits = [line for line in lines if re.search(r"\d", line)]
    data = with_digits[len(with_digits) // 2 :]  # Well below any title.
    for mark in ";\t|":
        if 2 * sum(mark in line for line in data) > len(data):
            return mark
    if 2 * sum(bool(re.search(r"\d,\d+ +[+-]?\d|\d +[+-]?\d+,\d", line)) for line in data) > len(
        data
    ):
        return " "
    if not any("," in line for line in data):
        return " "
    if decimal == "." or not all(_COMMA_PAIR.fullmatch(line) for line in data):
        return ","
    pairs = [line for line in lines if _COMMA_PAIR.fullmatch(line)]
    if decimal == "," or any("," not in line or re.search(r",0\d|^-0,", line) for line in pairs):
        return " "
    if (first := lines.index(pairs[0])) and re.fullmatch(r"[^,]+,[^, ][^,]*", lines[first - 1]):
        return ","  # Two headings.
    raise ValueError(
        f"{pairs[0]!r} is either two columns or a decimal comma; set decimal to '.' or to ','"
    )


def _pick(
    rows: list[Row], numeric: tuple[int, ...], names: list[str], column: str | int | None
) -> int:
    labels = {at: names[at] if at < len(names) and names[at] else str(at + 1) for at in numeric}
    if column is None:
        # A column that only counts the pixels is not the curve.
        candidates = [at for at in numeric if not _counts(rows, at)]
        if not candidates and len(numeric) == 1 < len(rows[0][1]):
            raise ValueError("its only column of numbers counts the rows; the values are missing")
        candidates = candidates or list(numeric)
    elif isinstance(column, int):
        candidates = [column - 1] if column - 1 in numeric else []
    else:
        candidates = [at for at in numeric if labels[at].casefold() == column.strip().casefold()]
    if len(candidates) != 1:
        problem = "it has several columns" if candidates else f"it has no column {column!r}"
        listed = ", ".join(f"{at + 1} ({label})" for at, label in list(labels.items())[:20])
        raise ValueError(f"{problem} of numbers; set column to one of: {listed}")
    return candidates[0]


def _counts(rows: list[Row], column: int) -> bool:
    try:
        values = [float(cells[column].replace(",", ".")) for _, cells in rows]
    except (ValueError, IndexError):
        return False
    return values[0] in (0, 1) and all(value == values[0] + at for at, value in enumerate(values))


def _numbers(cells: list[tuple[int, str]], decimal: str | None, separator: str) -> list[float]:
    for at, cell in cells:
        if not _NUMBER.fullmatch(cell):
            raise ValueError(f"line {at}: {cell[:40]!r} is not a finite number")
    decimal = decimal or _decimal_mark(cells, separator)
    group = re.escape("," if decimal == "." else ".")
    form = re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}({group}\d{{3}})+)([{decimal}]\d*)?([eE].*)?")
    for at, cell in cells:
        if not form.fullmatch(cell):
            raise ValueError(
                f"line {at}: {cell[:40]!r} is not a number with the decimal mark {decimal!r}"
            )
    return [float(re.sub(group, "", cell).replace(",", ".")) for _, cell in cells]


def _decimal_mark(cells: list[tuple[int, str]], separator: str) -> str:
    marked = [(at, cell) for at, cell in cells if "," in cell or "." in cell]
    for _, cell in marked:
        if not re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", cell):
            last = re.findall("[.,]", cell)[-1]
            return str(last) if cell.count(last) == 1 else ".,".replace(last, "")
    if not marked:
        return "."
    # Every mark has three digits after it, as one between thousands would.
    at, cell = marked[0]
    usual = "," if separator == ";" else "."
    if usual in cell and (len(marked) == len(cells) or usual == "."):
        return usual
    if "." in cell and len(marked) == len(cells):
        return "."
    raise ValueError(
        f"line {at}: the mark in {cell!r} may be decimal or between thousands; "
        "set decimal to '.' or to ','"
    )
