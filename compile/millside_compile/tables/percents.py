"""Which cells of a workbook are shown in percent. The library that reads the values tells no formats."""

import io
import posixpath
import re
from collections.abc import Iterator
from itertools import product
from xml.etree import ElementTree
from zipfile import ZipFile

Places = Iterator[tuple[int, int]]  # each cell's row and column, from 0
_BOOK, _LINKS, _STYLES = "xl/workbook.xml", "xl/_rels/workbook.xml.rels", "xl/styles.xml"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"


def percent_cells(data: bytes, archive: ZipFile | None, page: str) -> Places:
    """`archive` is the same data, unless it is an xls file."""
    if archive is None:
        return _in_xls(data, page)
    if _BOOK in archive.namelist():
        return _in_xlsx(archive, page)
    if "content.xml" in archive.namelist():
        return _in_ods(archive, page)
    raise ValueError("only xlsx, xls and ods show which cells are in percent")


def column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**at for at, letter in enumerate(reversed(letters)))


def _is_percent(number_format: str) -> bool:
    """A % in quotes, or after an escape, is only a label."""
    return "%" in re.sub(r'"[^"]*"|[\\_*].', "", number_format)


def _in_xlsx(archive: ZipFile, page: str) -> Places:
    book, links = (ElementTree.XML(archive.read(part)) for part in (_BOOK, _LINKS))
    styles = ElementTree.XML(archive.read(_STYLES) if _STYLES in archive.namelist() else "<none/>")
    codes = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("*/{*}numFmt")}
    formats = {"9", "10"} | {key for key, code in codes.items() if _is_percent(code)}
    used = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    wanted = {str(at) for at, style in used if style.get("numFmtId") in formats}
    if not wanted:
        return
    entry = next(each for each in book.iterfind("*/{*}sheet") if each.get("name") == page)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    for _, cell in ElementTree.iterparse(archive.open(posixpath.join("/xl", target)[1:])):
        if cell.get("s") in wanted and (place := re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", ""))):
            yield int(place[2]) - 1, column_number(place[1]) - 1
        cell.clear()


def _in_xls(data: bytes, page: str) -> Places:
    import xlrd

    book = xlrd.open_workbook(file_contents=data, formatting_info=True, on_demand=True, logfile=io.StringIO())
    formats = {key for key, each in book.format_map.items() if _is_percent(each.format_str or "")}
    wanted = {style.xf_index for style in book.xf_list if style.format_key in formats}
    sheet = book.sheet_by_name(page)
    for row, column in product(range(sheet.nrows), range(sheet.ncols)):
        if sheet.cell_xf_index(row, column) in wanted:
            yield row, column


def _in_ods(archive: ZipFile, page: str) -> Places:
    """Equal neighbours are written once, with their count."""
    name, top = None, 0
    for event, element in ElementTree.iterparse(archive.open("content.xml"), ("start", "end")):
        if (event, element.tag) == ("start", f"{_TABLE}table"):
            name = element.get(f"{_TABLE}name")
        elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
            height, left = int(element.get(f"{_TABLE}number-rows-repeated", 1)) if name == page else 0, 0
            for cell in element:
                width = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                if cell.get(f"{_OFFICE}value-type") == "percentage":
                    yield from product(range(top, top + height), range(left, left + width))
                left += width
            top += height
            element.clear()
