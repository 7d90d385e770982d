"""Label files in XML."""

from codecs import BOM_UTF8
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from lxml import etree

from aeroyolo.data.problems import Problem
from aeroyolo.files import require_file
from aeroyolo.ir.card import Size

PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_blank_text=True)

Element = Any  # lxml has no types


@dataclass(frozen=True)
class Document:
    root: Element
    blank_lines: int  # before it, which the parser has not seen

    def line(self, element: Element) -> int:
        return int(self.blank_lines + element.sourceline)


def read_xml(file: Path, most_bytes: int, problems: list[Problem]) -> Document | None:
    """None if the file is empty, or is not XML, which is an error."""
    content = require_file(file, most_bytes).read_bytes().removeprefix(BOM_UTF8)
    text = content.lstrip()  # XML allows nothing before its declaration
    blank_lines = content.count(b"\n", 0, len(content) - len(text))
    try:
        return Document(etree.fromstring(text, PARSER), blank_lines) if text else None
    except etree.XMLSyntaxError as error:
        problems.append(Problem(file, blank_lines + error.lineno, f"not XML: {error.msg}", "error"))
        return None


@lru_cache(maxsize=256)
def plain_tag(tag: object) -> str:
    """Without a namespace, in lower case."""
    return str(tag).rpartition("}")[2].lower()


def stated_size(texts: dict[str, str]) -> Size | None:
    """From a `width` and a `height`, for which many tools write 0 or nothing."""
    width, height = (texts.get(key, "").strip().removesuffix(".0") for key in ("width", "height"))
    is_stated = width.isdecimal() and height.isdecimal() and int(width) and int(height)
    return (int(width), int(height)) if is_stated else None
