"""report.py FOLDER: prints the tables of compare.sh in Markdown, and writes the data for plot.gp.

A sample is the microseconds that one message took in one round. Every figure is the median of its samples.
"""
import statistics
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

LINKS = {"tcp": "TCP on loopback", "shm": "Shared memory"}
TIE = 0.95  # A ratio of speeds from here to 1 counts as a tie.
OURS = "railhead-auth", "railhead"


class Figure(NamedTuple):
    lower_quartile: float
    median: float
    upper_quartile: float
    rounds: int


Series = dict[int, Figure]  # The keys are sizes, in rising order.
Case = dict[str, dict[str, Series]]  # The keys are a peer, and then a test.


def summarise(samples: list[float]) -> Figure:
    lower, median, upper = statistics.quantiles(samples, method="inclusive") if samples[1:] else samples * 3
    return Figure(lower, median, upper, len(samples))


def read_cases(path: Path) -> dict[tuple[str, str], Case]:
    samples = defaultdict(list)
    for line in path.read_text().splitlines():
        case, link, peer, test, digits, value = line.split("\t")
        samples[case, link, peer, test, int(digits)].append(float(value))
    cases: dict[tuple[str, str], Case] = defaultdict(dict)
    for (case, link, peer, test, size), values in sorted(samples.items()):
        cases[case, link].setdefault(peer, defaultdict(dict))[test][size] = summarise(values)
    return cases


def convert(microseconds: float, unit: str, size: int) -> float:
    return {"us": microseconds, "ns": 1000 * microseconds, "M msg/s": 1 / microseconds,
            "MB/s": size / microseconds}[unit]


def format_size(size: int) -> str:
    for unit, factor in ("MiB", 1 << 20), ("KiB", 1 << 10):
        if size % factor == 0:
            return f"{size // factor} {unit}"
    return f"{size} B"


def format_figure(figure: Figure, unit: str = "us", size: int = 0) -> str:
    value = convert(figure.median, unit, size)
    decimals = sum(value < bound for bound in (99.5, 9.95, 0.995))
    spread = (figure.upper_quartile - figure.lower_quartile) / 2 / figure.median
    return f"{value:.{decimals}f}" + (f" ±{spread:.0%}" if figure.rounds > 1 else "")


def format_ratio(ratio: float) -> str:
    return "" if not ratio else f"**{ratio:.2f}**" if ratio < TIE else f"{ratio:.2f}"


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def print_table(title: str, heads: list[str], rows: list[list[str]]) -> None:
    if rows:
        print(f"\n## {title}\n")
        for cells in heads, ["---"] * len(heads), *rows:
            print("|" + "|".join(f" {cell} " if cell else " " for cell in cells) + "|")


def label_and_unit(test: str, size: int) -> tuple[str, str]:
    if test in ("window", "fan-in"):
        prefix = "seven-to-one " if test == "fan-in" else ""
        return (prefix + "rate", "M msg/s") if size <= 256 else (prefix + "bandwidth", "MB/s")
    if test.startswith(("put", "get")):
        return test.replace("-allocated", " on allocated memory"), "ns" if size <= 256 else "MB/s"
    return test, "us"


def comparison_row(case: Case, peers: list[str], test: str, size: int) -> list[str]:
    """A peer that did not run this very test has an empty cell."""
    label, unit = label_and_unit(test, size)
    figures = {peer: case[peer][test][size] for peer in peers if size in case[peer][test]}
    others = [figure.median for peer, figure in figures.items() if peer not in ("socket", *OURS)]
    best = min(others, default=0)
    socket = figures["socket"].median if "socket" in figures else 0
    return [
        f"{label}, {format_size(size)} ({unit})",
        *(format_figure(figures[peer], unit, size) if peer in figures else "" for peer in peers),
        *([format_ratio(socket / figures[OURS[0]].median)] if "socket" in peers else []),
        *(format_ratio(best / figures[ours].median) for ours in OURS if ours in peers),
    ]


def print_comparison(title: str, case: Case, names: dict[str, str], link: str) -> None:
    if "railhead" not in case:
        return
    peers = [peer for peer in names if peer in case]
    heads = ["", *(names[peer] for peer in peers), *(["auth x socket"] if "socket" in peers else []),
             *(["auth x best peer"] if OURS[0] in peers else []), "x best peer"]
    tests = "latency", "window", "put", "get", "put-allocated", "get-allocated", "all-to-all", "fan-in"
    rows = [comparison_row(case, peers, test, size) for test in tests for size in case["railhead"][test]]
    print_table(f"{LINKS[link]}: {title}", heads, rows)


def idle_row(idle: Figure, none: Figure) -> list[str]:
    return ["latency with 250 idle peers, against none",
            f"{format_figure(idle)} against {format_figure(none)} us",
            "within 10%", verdict(idle.median <= 1.1 * none.median)]


def memory_row(after: Figure, before: Figure) -> list[str]:
    """These samples are in MiB."""
    each = (after.median - before.median) * 1024 / (64 * 62)
    return ["memory of a 64-rank all-to-all",
            f"{format_figure(after)} MiB, or {each:.0f} KiB more for each peer of each rank",
            "under 512 MiB", verdict(after.median < 512)]


def sizes_row(label: str, series: Series) -> list[str]:
    ratio, small, large = max((series[small].median / series[large].median, small, large)
                              for small in series for large in series if small < large)
    return [f"sizes from 1 B to 64 MiB, {label}",
            f"at worst, {format_size(small)} takes {ratio:.2f} x as long as {format_size(large)}: "
            f"{format_figure(series[small])} against {format_figure(series[large])} us",
            "at most 1.10 x", verdict(ratio <= 1.1)]


def print_railhead_alone(cases: dict[tuple[str, str], Case], link: str) -> None:
    idle, memory, sizes = (cases[case, link].get("railhead", defaultdict(dict))
                           for case in ("idle", "memory", "sizes"))
    rows = [idle_row(figure, idle["no-peers"][size]) for size, figure in idle["idle-peers"].items()]
    rows += [memory_row(figure, memory["memory-before"][size]) for size, figure in memory["memory"].items()]
    rows += [sizes_row(label, sizes[test])
             for test, label in (("latency", "ping-pong"), ("window", "windows")) if len(sizes[test]) > 1]
    print_table(f"{LINKS[link]}: Railhead against itself", ["", "measured", "target", ""], rows)


def write_plot_data(path: Path, case: Case, names: dict[str, str], test: str, unit: str) -> None:
    """A block begins with a peer's name. Each line has a size, the quartiles and the size's label."""
    blocks = []
    for peer in reversed(names):
        lines = []
        for size, figure in case[peer][test].items() if peer in case else ():
            quartiles = " ".join(str(convert(value, unit, size)) for value in figure[:3])
            lines.append(f'{size} {quartiles} "{format_size(size)}"\n')
        if lines:
            blocks.append(f'size lower "{names[peer]}" upper label\n' + "".join(lines))
    if blocks:
        path.write_text("\n\n".join(blocks))


def main(folder: Path) -> None:
    names = dict(line.split("\t") for line in (folder / "names.tsv").read_text().splitlines())
    for ours in OURS:  # Their columns are the last.
        names[ours] = names.pop(ours)
    cases = read_cases(folder / "samples.tsv")
    print("Each figure is the median of its rounds, ± half the range between their quartiles.")
    print("A ratio is Railhead's speed over the other's, in bold where Railhead is more than 5% behind.")
    for link in LINKS:
        print_comparison("two ranks", cases["pairs", link], names, link)
        print_comparison("8 ranks on 2 cores", cases["crowd", link], names, link)
        print_railhead_alone(cases, link)
        write_plot_data(folder / f"latency-{link}.dat", cases["pairs", link], names, "latency", "us")
        write_plot_data(folder / f"bandwidth-{link}.dat", cases["pairs", link], names, "window", "MB/s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
