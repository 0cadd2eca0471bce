"""The ratios that Tripletide aims for, each judged by the worst of its figures."""

from collections.abc import Iterator
from dataclasses import dataclass

from tables import Table, numbers

Results = dict[str, list[Table]]


@dataclass
class Outcome:
    title: str
    target: float
    unit: str
    worst: float
    is_ceiling: bool

    @property
    def margin(self) -> float:
        """How many times better than its target it is."""
        return self.target / self.worst if self.is_ceiling else self.worst / self.target


def least(title: str, target: float, unit: str, figures: list[float]) -> Outcome:
    return Outcome(title, target, unit, min(figures), is_ceiling=False)


def most(title: str, target: float, unit: str, figures: list[float]) -> Outcome:
    return Outcome(title, target, unit, max(figures), is_ceiling=True)


def growth(figures: list[float]) -> list[float]:
    return [figures[-1] / figures[0]]


def replays(results: Results) -> Iterator[Outcome]:
    [headline], [scaling], [operators] = results["headline"], results["scaling"], results["operators"]
    for title, rows, target in [
        ("Sliding sensors", "sensors-(filter|aggregate|correlate)", 10),
        ("Tumbling sensors", "sensors-tumbling", 5),
        ("Reasoning", "social-consensus|telecom-impact", 5),
    ]:
        yield least(f"{title}, against Re-evaluate", target, "x", headline.figures("Speed-up", rows))
    yield least("Reasoning, against reasonable", 50, "x", headline.figures("Speed-up", ".*reasonable.*"))
    for first, second, target in [("filter", "tumbling", 90), ("aggregate", "correlate", 70)]:
        shares = headline.figures("Share of Parse", f"sensors-({first}|{second})")
        yield least(f"Share of Parse: {first}, {second}", target, "%", shares)
    ours, theirs = (headline.figures(column, "sensors.*") for column in ["Memory", "Re-evaluate's memory"])
    shares = [100 * one / other for one, other in zip(ours, theirs, strict=True)]
    yield most("Sensors, share of Re-evaluate's memory", 33, "%", shares)
    yield most("Time, with ten times the range", 1.5, "x", scaling.figures("Time ratio")[1:2])
    yield most("Time, with ten times the events", 11, "x", scaling.figures("Time ratio")[3:])
    yield most("Memory, with ten times the events", 1.2, "x", scaling.figures("Memory ratio")[3:])
    yield least("Sliding operators, against Re-evaluate", 5, "x", operators.figures("Speed-up"))
    yield least("Tumbling operators, against it", 1, "x", [numbers(row[-1])[0] for row in operators.rows])
    gains = results["library"][0].figures("The same with two workers", ".*(correlate|consensus|impact)")
    yield least("Two workers, against one", 1, "x", gains)
    [formats] = results["formats"]
    yield least("Reading records, against N-Quads", 1, "x", formats.figures("Reading", ".*mapped"))
    yield least("Reading Jelly, against N-Quads", 2.5, "x", formats.figures("Reading", "Jelly"))
    yield least("Python's replay, share of the command", 90, "%", results["python"][0].figures("Replay"))
    yield least("Python's push, share of the command", 50, "%", results["python"][0].figures("Push"))


def reasoning(results: Results) -> Iterator[Outcome]:
    [slides], [closures, changes] = results["expiration"], results["closure"]
    yield least("Expirations at 2%, against recomputing", 5, "x", slides.figures("Against recomputing", "2%"))
    yield least(
        "Expirations at 2%, against retractions", 10, "x", slides.figures("Against retractions", "2%")
    )
    yield least("At any share, against recomputing", 0.5, "x", slides.figures("Against recomputing"))
    for name in ["LUBM", "Brick"]:
        yield least(f"Closing {name}, against reasonable", 2, "x", closures.figures("Speed-up", name))
    for title, rows in [("Changing LUBM", "Deletion|Insertion"), ("The first deletion", "First deletion")]:
        yield most(f"{title}, share of its closure", 2, "%", changes.figures("Share of the closure", rows))
    ratio = results["pruning"][0].figures("Time ratio", "with.*")
    yield most("Time, with 10,000 unobserved axioms", 1.1, "x", ratio)


def serving(results: Results) -> Iterator[Outcome]:
    [ingest], [latency, _] = results["server-ingest"], results["server-latency"]
    for title, column in [("one connection", "1,000"), ("two connections", "1,000, two connections")]:
        yield least(f"Ingest on {title}, share of a replay", 50, "%", ingest.figures(column))
    sync, delivery = latency.figures("p99")
    yield most("Delivery at p99, beyond the disk's sync", 5, " ms", [delivery - sync])
    for title, table in zip(["stored events", "registrations"], results["server-endurance"], strict=True):
        yield most(f"Memory, after ten times the {title}", 1.2, "x", growth(table.figures("Memory")))
    [brokers], [takes, waiters] = results["brokers"], results["space"]
    for name, *_ in brokers.rows:
        yield least(f"{name}, share of its client alone", 50, "%", brokers.figures("Share", name))
    yield most("A take, among 100 times the entries", 2, "x", growth(takes.figures("Take, in memory")))
    yield least("A take, against spareval", 20, "x", takes.figures("spareval", "1,?000"))
    yield most("A write, among 10,000 waiters", 2, "x", waiters.figures("All"))
    yield least("Throughput with a trust filter", 50, "%", results["analyses-trust"][0].figures("Share"))


def scale(results: Results) -> Iterator[Outcome]:
    *engines, hub = (results[f"scale-{name}"][0] for name in ["windows", "events", "durable"])

    def of(tables: list[Table], column: str) -> list[float]:
        return [figure for table in tables for figure in table.figures(column)]

    yield most("Registering 100,000, against parsing", 10, "x", of([*engines, hub], "Registering"))
    yield least("Their throughput, share of one's", 50, "%", of([*engines, hub], "Events/s"))
    yield most("Memory of each, in an Engine", 2000, " B", of(engines, "Memory of each"))
    yield most("Memory of each, in a hub", 2000, " B", of([hub], "Memory of each"))
    yield least("512 shapes, against Re-evaluate", 10, "x", of(results["scale-shapes"], "Speed-up"))
    yield least("Loading static data, share of Parse", 50, "%", of(results["scale-data"], "Share of Parse"))
    yield most(
        "Memory of a static triple", 150, " B", of(results["scale-data"], "For each triple, beyond text")
    )
    shares = [100 * max(numbers(row[4])) / numbers(row[3])[0] for row in results["cluster"][0].rows]
    yield most("State of each of three processes", 50, "%", shares)


def judge(results: Results) -> list[Outcome]:
    return [outcome for topic in [replays, reasoning, serving, scale] for outcome in topic(results)]


def summary(outcomes: list[Outcome]) -> Table:
    def row(outcome: Outcome) -> list[str]:
        target = f"{'≤' if outcome.is_ceiling else '≥'} {outcome.target:g}{outcome.unit}"
        worst = f"{round(outcome.worst, 2 if outcome.worst < 10 else 1):g}{outcome.unit}"
        return [outcome.title, target, worst if outcome.margin >= 1 else f"**{worst}, missed**"]

    return Table(("Ratio", "Target", "Worst case"), [row(outcome) for outcome in outcomes])
