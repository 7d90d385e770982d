"""A result's table as CSV, Markdown or LaTeX. In each, names stay text whatever they hold."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from aeroyolo.bench.groups import lookup, spread
from aeroyolo.bench.results import Row
from aeroyolo.bench.tables import HEADLINE, POWER, Column, Runs, Table, printable
from aeroyolo.errors import UserError
from aeroyolo.files import read_text, require_writable, value_hash, write_atomically
from aeroyolo.stored import MAX_RECORD_BYTES

# People add to such files by hand, so each is signed with its own hash, and an edit shows.
UNSIGNED = "\0"
ANY_SIGNATURE = re.compile("aeroyolo bench [0-9a-f]{12}")

COLUMNS = (*HEADLINE, Column("p50 ms", ("latency_ms", "p50"), 2), *POWER)
BASIS = "Scores and speeds are measured. Parameters and GFLOPs are counted with batch norm folded."

CSV_SPREADS = {column.keys[-1]: column.keys for column in HEADLINE if column.shows_spread}
CSV_MEANS = {
    **{f"{p}_ms": ("latency_ms", p) for p in ("p50", "p90", "p99")},
    **{key: (key,) for key in ("peak_memory_bytes", "device_memory_bytes", "temperature_c")},
    **{column.keys[-1]: column.keys for column in POWER},
}
FORMULA_STARTS = tuple("=+-@")

MARKDOWN_ESCAPES = str.maketrans(
    {letter: f"\\{letter}" for letter in "\\`*_[]|#"}
    | {letter: f"&#{ord(letter)};" for letter in "&<>~$"}  # not every dialect lets \ escape these
)
LATEX_ESCAPES = str.maketrans(
    {letter: f"\\{letter}" for letter in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",  # the default font has a closing quote there
        "±": r"$\pm$",
    }
)


def as_csv(table: Table) -> str:
    """For programs: always the same columns, and numbers unrounded."""
    records = [_record(*line) for line in zip(table.names, table.runs, strict=True)]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*records[0], "written_by"])
    writer.writerows([*map(_inert, record.values()), ""] for record in records)
    header, lines = text.getvalue().split("\n", 1)  # Python 3.10's writer refuses UNSIGNED
    return f"{header}\n" + lines.replace("\n", f"{UNSIGNED}\n")


def _record(name: str, runs: Runs) -> dict[str, str | float | None]:
    first = runs[0]
    record: dict[str, str | float | None] = {"name": name, "seeds": len(runs)}
    record |= {key: lookup(first, key) for key in ("network", "parameters", "gflops")}
    for heading, keys in (CSV_SPREADS | CSV_MEANS).items():
        figure = spread(runs, *keys)
        record[heading] = figure["mean"] if figure else None
        if heading in CSV_SPREADS:
            record[f"{heading}_std"] = figure["std"] if figure else None
    return record | {
        "width": first["size"][0],
        "height": first["size"][1],
        **{key: lookup(first, key) for key in ("precision", "backend", "threads", "device")},
        "budget": lookup(first, "training", "budget"),
        "timed_on": first["source"]["name"],
        **{key: lookup(first, "accuracy", key) for key in ("scored_on", "fingerprint")},
        "models": " | ".join(row["model"] for row in runs),
        "caveats": " ".join(dict.fromkeys(caveat for row in runs for caveat in row["caveats"])),
    }


def _inert(value: str | float | None) -> str | float | None:
    """A spreadsheet would run text that starts as a formula does."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text


def as_markdown(table: Table) -> str:
    headings, *lines = (
        [cell.translate(MARKDOWN_ESCAPES) for cell in line]
        for line in table.cells("Network", COLUMNS)
    )
    rule = ["---", *["--:"] * (len(headings) - 1)]
    return "\n".join(
        [
            f"<!-- {UNSIGNED} -->",
            "",
            *(f"| {' | '.join(line)} |" for line in (headings, rule, *lines)),
            "",
            *(f"- {note.translate(MARKDOWN_ESCAPES)}" for note in (BASIS, *table.notes())),
            "",
        ]
    )


def as_latex(table: Table) -> str:
    """A tabular and its notes, to `\\input` in a document. It shrinks to fit the line."""
    cells = table.cells("Network", COLUMNS)
    headings, *lines = (" & ".join(map(_latex, line)) + r" \\" for line in cells)
    return "\n".join(
        [
            f"% {UNSIGNED}",
            r"% Needs \usepackage{booktabs,graphicx}.",
            r"\begingroup\footnotesize\setlength{\tabcolsep}{3pt}",
            r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{@{{}}l{'r' * (len(cells[0]) - 1)}@{{}}}}",
            *(r"\toprule", headings, r"\midrule", *lines, r"\bottomrule"),
            r"\end{tabular}}\par\smallskip\scriptsize\raggedright",
            *(rf"{_latex(note)}\par" for note in (BASIS, *table.notes())),
            r"\endgroup",
            "",
        ]
    )


def _latex(text: str) -> str:
    """TeX would also join two hyphens into a dash."""
    return re.sub("-(?=-)", "-{}", text.translate(LATEX_ESCAPES))


FORMATS: dict[str, Callable[[Table], str]] = {".csv": as_csv, ".md": as_markdown, ".tex": as_latex}


def prepare_output(path: Path) -> None:
    """Only a table that is still as `bench` wrote it may be replaced."""
    if path.suffix.lower() not in FORMATS:
        raise UserError(f"A table's name should end in .csv, .md or .tex, unlike {path}.")
    require_writable(path.parent)
    if path.exists() and not (path.is_file() and _is_untouched(path)):
        raise UserError(
            f"{path} exists, and is not a table as `bench` wrote it. Move it, or write elsewhere."
        )


def write_table(rows: Sequence[Row], path: Path) -> None:
    prepare_output(path)
    text = FORMATS[path.suffix.lower()](Table(rows))
    write_atomically(path, text.replace(UNSIGNED, _signature(text)))


def _signature(text: str) -> str:
    """The same before and after the text is signed."""
    return f"aeroyolo bench {value_hash(ANY_SIGNATURE.sub(UNSIGNED, text))[:12]}"


def _is_untouched(path: Path) -> bool:
    text = read_text(path, MAX_RECORD_BYTES)
    return not text or _signature(text) in text
