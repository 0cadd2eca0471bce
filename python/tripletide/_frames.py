"""DataFrames of pandas, which is imported only when one is asked for."""

from collections.abc import Iterable
from decimal import Decimal
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas

    from ._native import Report


def is_frame(value: object) -> bool:
    return hasattr(value, "to_dict") and hasattr(value, "notna") and hasattr(value, "columns")


def records(frame: Any) -> list[dict[str, Any]]:
    """An index that has a name, as one of times does, is a field too."""
    frame = frame.reset_index() if any(frame.index.names) else frame
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))


def frame_of(rows: Iterable[dict[str, Any]], columns: list[str]) -> "pandas.DataFrame":
    """Decimals become floats, so that a column of numbers is numeric."""
    import pandas

    cells = ([row.get(name) for name in columns] for row in rows)
    numeric = [[float(cell) if isinstance(cell, Decimal) else cell for cell in row] for row in cells]
    return pandas.DataFrame(numeric, columns=columns)


def of_report(report: "Report") -> "pandas.DataFrame":
    return frame_of(report.rows, report.variables)


def of_reports(reports: Iterable["Report"], variables: list[list[str]]) -> "pandas.DataFrame":
    """A column for each report's time, and for its query if there are several. Neither takes a variable's name."""
    columns = list(dict.fromkeys(name for names in variables for name in names))
    time, query = (f"report.{name}" if name in columns else name for name in ["time", "query"])
    stamps = ((report, {time: report.time, query: report.query}) for report in reports)
    rows = (row | stamp for report, stamp in stamps for row in report.rows)
    return frame_of(rows, [time, *[query] * (len(variables) > 1), *columns])
