"""Results as the tables and the chart of docs/benchmarks.md."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.metadata import distributions

from matplotlib.figure import Figure

from benchmarks.environments import PEERS, ROOT
from benchmarks.problem import Workload
from benchmarks.results import Entry, Result
from logitkit import __version__

PAGE = ROOT / "docs" / "benchmarks.md"
CHART = ROOT / "docs" / "images" / "benchmarks.png"


def publish(section: str, markdown: str) -> None:
    """Replace what lies between <!-- section --> and <!-- end --> on the page."""
    start, end = f"<!-- {section} -->\n", "<!-- end -->"
    before, rest = PAGE.read_text().split(start)
    PAGE.write_text(f"{before}{start}{markdown}\n{rest[rest.index(end) :]}")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows])


def _figure(number: float) -> str:
    return f"{float(f'{number:.3g}'):,g}"


def duration(seconds: float) -> str:
    factor, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-4 else (1e6, "µs")
    return f"{_figure(seconds * factor)} {unit}"


def _gap(entry: Entry) -> str:
    return "" if entry.gap is None else f"{entry.gap:.0e}" if entry.gap > 1e-15 else "0"


def outcome(entry: Entry) -> str:
    """How a contender fared, in a few words."""
    match entry.outcome:
        case "reached":
            return duration(entry.seconds) + (f" at tolerance {entry.tolerance:g}" if entry.tolerance else "")
        case "missed":
            return f"missed the gap ({_gap(entry)} after {duration(entry.seconds)})"
        case "stopped":
            return f"stopped at {duration(entry.cap)}"
        case "failed":
            return "failed (" + re.sub(r"[\s|]+", " ", entry.error)[:100] + ")"
    return entry.outcome


def _ratio(result: Result) -> str:
    if result.ratio is None or result.rival is None:
        return ""
    return f"{'' if result.rival.outcome == 'reached' else 'over '}{result.ratio:.1f}x"


def _goal(result: Result) -> str:
    if result.goal is None or result.ratio is None:
        return ""
    return f"{result.goal:g}x" + ("" if result.ratio >= result.goal else ", **missed**")


def _memory(result: Result) -> str:
    if result.ours.memory is None:
        return ""
    text, share = f"{result.ours.memory / 1e6:.0f} MB", result.ours.memory / (result.size or 1)
    if result.memory_goal is None:
        return text
    return f"{text}, {share:.2f} X" + (
        "" if share <= result.memory_goal else f", **over {result.memory_goal:g}**"
    )


def summary(results: Iterable[Result]) -> str:
    def row(result: Result) -> list[str]:
        ours, rival = result.ours, result.rival
        reached = ours.outcome == "reached"
        return [
            result.title,
            duration(ours.seconds) if reached else f"**{outcome(ours)}**",
            f"{rival.name}: {outcome(rival).split(' at tol')[0]}"
            if rival
            else "none reached the gap"
            if result.peers
            else "",
            _ratio(result),
            _goal(result),
            _memory(result),
        ]

    header = ["Workload", "logitkit", "Fastest peer", "Ratio", "Goal", "Extra memory"]
    rows = [row(result) for result in results]
    used = [index for index in range(len(header)) if any(cells[index] for cells in rows)]
    return table([header[index] for index in used], ([cells[index] for index in used] for cells in rows))


def cores(results: Iterable[Result]) -> str:
    def row(result: Result) -> list[str]:
        assert result.one_core
        speedup = result.one_core / result.ours.seconds
        return [
            result.title,
            duration(result.one_core),
            f"{speedup:.2f}x",
            f"{result.product_speedup:.2f}x" if result.product_speedup else "",
            f"{result.serial_share:.0%}",
            f"{result.ours.seconds / result.product:.0f}" if result.product else "",
        ]

    header = ["Workload", "One core", "Speed-up", "That of `X @ B`", "Serial share", "Products"]
    return table(header, (row(each) for each in results if each.one_core and each.ours.seconds))


def chart(topics: dict[str, list[Workload]], saved: dict[str, Result]) -> None:
    names = [workload.name for topic in topics.values() for workload in topic if workload.headline]
    shown = [saved[name] for name in names[::-1] if name in saved and saved[name].ratio]
    figure = Figure(figsize=(9, 1.2 + 0.28 * len(shown)), layout="constrained")
    axes = figure.subplots()
    for place, result in enumerate(shown):
        ratio = result.ratio or 1
        axes.barh(place, ratio - 1, left=1, height=0.65, color="#0072B2" if ratio >= 1 else "#D55E00")
        label = f"  {_ratio(result)} {result.rival.name if result.rival else ''}"
        axes.text(max(ratio, 1), place, label, va="center", fontsize=8)
    axes.set_xscale("log")
    axes.set_xlim(right=6 * axes.get_xlim()[1])  # room for the labels
    axes.set_yticks(range(len(shown)), [result.title.replace("`", "") for result in shown], fontsize=9)
    axes.set_ylim(-0.7, len(shown) - 0.3)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("The fastest peer's time over logitkit's")
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(left=False)
    figure.savefig(CHART, dpi=110)
    publish("chart", f"![{axes.get_xlabel()}, for each workload](images/{CHART.name})")


def write(topics: dict[str, list[Workload]], saved: dict[str, Result]) -> None:
    """Rewrite every table. A row that another release measured says so."""
    shown = []
    for name, topic in topics.items():
        rows = [
            replace(
                result,
                title=each.title + ("" if result.release == __version__ else f" (with {result.release})"),
            )
            for each in topic
            if (result := saved.get(each.name))
        ]
        publish(name, summary(rows) if rows else "Not measured.")
        shown += rows
    publish("cores", cores(shown))
    installed = {each.name.lower().replace("_", "-"): each.version for each in distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in ["numpy", *PEERS] if name in installed)
    machines = "; ".join(sorted({result.machine for result in shown}))
    publish("machine", f"Measured on {machines}, with logitkit {__version__}, {versions}.")
