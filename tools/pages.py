"""Writes measured results into the docs."""

import re
from collections.abc import Iterable
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    """In Markdown. Floats get one decimal."""
    header = list(header)
    cells = [header, ["---"] * len(header), *([f"{c:.1f}" if isinstance(c, float) else c for c in row] for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in cells)


def fill(page: Path, name: str, result: str) -> None:
    """Prints a result, and puts it between `<!-- name -->` and the next `<!-- end -->`."""
    print(result, end="\n\n", flush=True)
    before, _, after = re.split(f"(?s)(<!-- {name} -->.*?<!-- end -->)", page.read_text(encoding="utf-8"))
    page.write_text(f"{before}<!-- {name} -->\n{result}\n<!-- end -->{after}", encoding="utf-8")
