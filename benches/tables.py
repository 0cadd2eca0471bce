"""The Markdown tables that the benchmarks print."""

import re
from dataclasses import dataclass

TABLE = re.compile(r"(?:^\|.*\n)+", re.MULTILINE)


@dataclass
class Table:
    heading: tuple[str, ...]
    rows: list[list[str]]

    def figures(self, column: str, rows: str = ".*", position: int = -1) -> list[float]:
        """One of the numbers in each cell of the first column with a name, where the row's name fits a pattern."""
        cells = [row[self.heading.index(column)] for row in self.rows if re.fullmatch(rows, row[0])]
        assert cells, f"there is no row {rows}"
        return [numbers(cell)[position] for cell in cells]


def numbers(cell: str) -> list[float]:
    return [float(number) for number in re.findall(r"\d+(?:\.\d+)?", cell)]


def parse(text: str) -> Table:
    heading, _, *rows = ([cell.strip() for cell in line[1:-1].split("|")] for line in text.splitlines())
    return Table(tuple(heading), rows)


def read_tables(text: str) -> list[Table]:
    return [parse(found) for found in TABLE.findall(text)]


def replace_tables(page: str, tables: list[Table]) -> str:
    """Gives each table of a page the rows of all those that have its heading."""
    rows: dict[tuple[str, ...], list[list[str]]] = {}
    for table in tables:
        rows.setdefault(table.heading, []).extend(table.rows)
    differing = rows.keys() ^ {table.heading for table in read_tables(page)}
    assert not differing, f"only the page or only the benchmarks have {differing}"

    def refill(old: re.Match[str]) -> str:
        new = (f"| {' | '.join(row)} |\n" for row in rows[parse(old[0]).heading])
        return "".join([*old[0].splitlines(keepends=True)[:2], *new])

    return TABLE.sub(refill, page)
