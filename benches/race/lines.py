"""The lines of the race, their goals, and the printed report."""

from dataclasses import dataclass

Results = dict[str, dict[str, float]]
"""The figure of each system, on each line."""

SYSTEMS = {
    "bergy": "Bergy",
    "bergy-exclusive": "Bergy, exclusive",
    "lance": "Lance",
    "ducklake": "DuckLake",
    "delta": "delta-rs",
    "iceberg": "PyIceberg",
    "sqlite": "SQLite",
    "duckdb": "DuckDB",
    "parquet": "DuckDB on Parquet",
}
TABLE_FORMATS = ("lance", "ducklake", "delta", "iceberg")
FAILURES = "concurrent-failures"
UPSERTS_PER_MERGE = 1.5


RIVALS = [
    ("commit", "bergy", "sqlite", 2),
    ("commit", "bergy-exclusive", "sqlite", 1.1),
    ("wear", "bergy", "sqlite", 1.25),
    ("concurrent", "bergy", "sqlite", 1.25),
    ("get", "bergy", "sqlite", 4),
    ("customer", "bergy", "duckdb", 1),
    ("like", "bergy", "parquet", 1),
]
"""A line, a mode of Bergy, a database, and how many times that one's cost Bergy's may be."""


@dataclass(frozen=True)
class Line:
    title: str
    unit: str
    goal: float | None
    """How many times better than the best table format Bergy is to be."""
    stage: str
    """Lines of one stage share a process and a table."""

    def has(self, system: str) -> bool:
        if system == "bergy-exclusive":
            return self.stage == "small"
        if system == "parquet":
            return self.stage == "reads"
        # DuckDB's own file admits one writing process.
        return (system, self.stage) != ("duckdb", "concurrent")

    @property
    def more_is_better(self) -> bool:
        return self.unit == "commits/s"


LINES = {
    "commit": Line("a commit of 10 rows", "ms", 2, "small"),
    "wear": Line("what reaches the disk for it", "KiB", None, "small"),
    "small-scan": Line("full scan after the small commits", "ms", 4, "small"),
    "compacted-scan": Line("the same after a compaction", "ms", None, "small"),
    "concurrent": Line("4 processes committing", "commits/s", 2, "concurrent"),
    "load": Line("load TPC-H orders", "ms", 1.3, "orders"),
    "size": Line("its size on disk", "MB", 1, "orders"),
    "scan": Line("full scan of it", "ms", 1, "orders"),
    "point": Line("one row by o_orderkey", "ms", 10, "orders"),
    "delete": Line("delete one row", "ms", 5, "orders"),
    "upsert": Line("upsert 1,000 random rows", "ms", 3, "orders"),
    "merge-price": Line("merge 1,000 rows with new prices", "ms", 1, "orders"),
    "merge-comment": Line("merge 1,000 rows with new comments", "ms", 1, "orders"),
    "first-scan": Line("full scan by a new process", "ms", 1.5, "reads"),
    "customer": Line("the rows of one o_custkey", "ms", None, "reads"),
    "like": Line("count with LIKE", "ms", None, "reads"),
    "get": Line("one row by its primary key", "ms", None, "keyed"),
}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def report(results: Results) -> str:
    """Two Markdown tables: the figures, and the ratios against their goals."""
    ran = [name for name in LINES if results.get(name)]
    systems = [system for system in SYSTEMS if any(system in results[name] for name in ran)]
    figures = [["work", *(SYSTEMS[system] for system in systems)]]
    for name in ran:
        cells = (cell(results, name, system) for system in systems)
        figures.append([f"{LINES[name].title} ({LINES[name].unit})", *cells])
    goals = [
        ["work", "against", "ratio", "goal", ""],
        *(row for name in ran for row in verdicts(results, name)),
    ]
    return f"{markdown(figures)}\n\n{markdown(goals)}"


def cell(results: Results, name: str, system: str) -> str:
    if system not in results[name]:
        return "-"
    failed = results.get(FAILURES, {}).get(system) if name == "concurrent" else 0
    return number(results[name][system]) + (f" ({failed:.0f} failed)" if failed else "")


def verdicts(results: Results, name: str) -> list[list[str]]:
    line, figures, rows = LINES[name], results[name], []
    peers = {system: figures[system] for system in TABLE_FORMATS if figures.get(system)}
    if line.goal and peers and "bergy" in figures:
        best = (max if line.more_is_better else min)(peers, key=peers.__getitem__)
        ratio = figures["bergy"] / peers[best] if line.more_is_better else peers[best] / figures["bergy"]
        met = ratio >= line.goal and not (name == "concurrent" and results[FAILURES]["bergy"])
        goal = f"at least {line.goal:g}"
        rows.append([line.title, SYSTEMS[best], f"{ratio:.2f} times as good", goal, verdict(met)])
    for raced, mode, rival, most in RIVALS:
        if raced == name and figures.get(mode) and figures.get(rival):
            ratio = figures[rival] / figures[mode] if line.more_is_better else figures[mode] / figures[rival]
            title = line.title + ", exclusive" * (mode != "bergy")
            cost = f"{ratio:.2f} times the cost"
            rows.append([title, SYSTEMS[rival], cost, f"at most {most:g}", verdict(ratio <= most)])
    if name.startswith("merge") and "bergy" in figures and "bergy" in results.get("upsert", {}):
        ratio = figures["bergy"] / results["upsert"]["bergy"]
        goal, met = f"at most {UPSERTS_PER_MERGE:g}", ratio <= UPSERTS_PER_MERGE
        rows.append([line.title, "Bergy's upsert", f"{ratio:.2f} times as long", goal, verdict(met)])
    return rows


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def markdown(rows: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in ruled)
