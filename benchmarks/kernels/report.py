"""The tables and the chart, from a run's JSON."""

from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean, median

from aegis.timing import Ratio, paired_ratio

KINDS = ("aligned", "ragged", "held-out", "decode")
PEERS = ("eager", "fused", "compile", "Liger", "flash", "cuDNN")
# Peers that are compared by name too, whether or not they are the fastest.
BASELINES = {"Add + RMSNorm": ("eager", "fused"), "Matmul": ("eager", "compile"), "Attention": ("flash",)}
COLOURS = {"aegis": "#0b6bcb", "compile": "#e8912d", "Liger": "#3f9b5f", "PyTorch": "#8b9299"}


def times(row: dict) -> dict[str, float]:
    return {name: median(laps) for name, laps in row["laps"].items()}


def speed_up(row: dict, peer: str | None = None) -> Ratio | None:
    """Over one peer, or else over the fastest. None if either side was not timed."""
    taken = times(row)
    peer = peer or min((name for name in PEERS if name in taken), key=taken.get, default=None)
    return paired_ratio(row["laps"].get(peer, ()), row["laps"].get("aegis", ()))


def interval(ratio: Ratio | None) -> str:
    return f"{ratio.value:.2f} [{ratio.low:.2f}, {ratio.high:.2f}]" if ratio else ""


def label(row: dict) -> str:
    return f"{row['operation']} {'×'.join(map(str, row['shape']))}{' †' * (row['kind'] == 'held-out')}"


def memory_bound(results: dict, name: str) -> list[dict]:
    return [row for row in results["rows"] if row["pass"] == name and "bytes" in row]


def share_of_copy(results: dict, row: dict, contender: str = "aegis") -> float:
    return row["bytes"] / results["copy_rate"] / times(row)[contender]


def table(title: str, rows: list[dict], cell: Callable[[dict, float], str], extra: dict[str, Callable]) -> str:
    """`cell` turns a row and a time into text, and `extra` names further columns."""
    names = [name for name in (*PEERS, "aegis") if any(name in row["laps"] | row["left_out"] for row in rows)]
    lines = [[title, *names, *extra, "× best peer"]]
    lines.append(["---"] * len(lines[0]))
    for row in rows:
        taken = times(row)
        cells = [cell(row, taken[name]) if name in taken else "left out" * (name in row["left_out"]) for name in names]
        lines.append([label(row), *cells, *(column(row) for column in extra.values()), interval(speed_up(row))])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def tables(results: dict) -> str:
    rows, rate = results["rows"], results["copy_rate"]
    floor = {
        "floor": lambda row: f"{row['bytes'] / rate:.0f}",
        "of copy": lambda row: f"{share_of_copy(results, row):.0%}" if "aegis" in row["laps"] else "",
    }
    versions = ", ".join(" ".join(pair) for pair in results["versions"].items())
    parts = [f"{results['gpu']}, {versions}. A copy moved {rate / 1e6:.2f} TB/s. † is held out from tuning."]
    for name, title in ("forward", "Forward"), ("backward", "Backward"), ("both", "Forward and backward"):
        if chosen := memory_bound(results, name):
            parts.append(table(f"{title}, µs", chosen, lambda _, time: f"{time:.0f}", floor))
    if chosen := [row for row in rows if "flops" in row]:
        parts.append(table("TFLOP/s", chosen, lambda row, time: f"{row['flops'] / time / 1e6:.0f}", {}))
    for name, title in ("eager", "Decode, µs a call"), ("graph", "Decode in a CUDA graph, µs a call"):
        if chosen := [row for row in rows if row["pass"] == name]:
            parts.append(table(title, chosen, lambda _, time: f"{time:.1f}", {}))
    return "\n\n".join([*parts, "\n".join(f"- {line}" for line in (*summary(results), *caveats(results)))])


def summary(results: dict) -> Iterator[str]:
    for name in ("forward", "backward"):
        if shares := [share_of_copy(results, row) for row in memory_bound(results, name) if "aegis" in row["laps"]]:
            yield f"Memory-bound {name}: {min(shares):.0%} to {max(shares):.0%} of a copy's bandwidth"
    for kind in KINDS:
        found = (speed_up(row) for row in memory_bound(results, "forward") if row["kind"] == kind)
        if ratios := [ratio.value for ratio in found if ratio]:
            mean = geometric_mean(ratios)
            yield f"Memory-bound forward, {kind}: {mean:.2f}× the best peer (geometric mean), least {min(ratios):.2f}×"
    for row in results["rows"]:
        for peer in BASELINES.get(row["operation"], ()):
            if row["pass"] == "forward" and (ratio := speed_up(row, peer)):
                yield f"{label(row)} over {peer}: {interval(ratio)}"
    moved = results.get("dram_bytes", {})
    for peer in (peer for peer in PEERS if peer in moved):
        ours, theirs = moved["aegis"] / 1e6, moved[peer] / 1e6
        yield f"Add + RMSNorm moves {ours:.0f} MB of DRAM, {1 - ours / theirs:.0%} fewer than {peer}'s {theirs:.0f}"


def caveats(results: dict) -> Iterator[str]:
    if noise := [ratio.value for row in results["rows"] if (ratio := speed_up(row, "aegis again"))]:
        yield f"Aegis against itself: {min(noise):.3f} to {max(noise):.3f}"
    for row in results["rows"]:
        yield from (f"{label(row)}, {row['pass']}: {name} {reason}" for name, reason in row["left_out"].items())
    if "dram_problem" in results:
        yield f"DRAM bytes were not counted: {results['dram_problem']}"


def draw(results: dict, path: Path) -> None:
    """The memory-bound operations. A run with none leaves no chart."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    labels = [label(row) for row in memory_bound(results, "forward")]
    if not labels:
        path.unlink(missing_ok=True)
        return
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "kernels", "font.size": 9}):
        figure = Figure(figsize=(10, 1.2 + 0.24 * len(labels)), layout="constrained")
        axes = figure.subplots(1, 2, sharey=True)
        for axis, name in zip(axes, ("forward", "backward"), strict=True):
            for series, colour in reversed(COLOURS.items()):
                if points := list(_points(results, name, series, labels)):
                    axis.scatter(*zip(*points, strict=True), color=colour, label=series, zorder=3, s=28)
            axis.axvline(100, color="black", linewidth=0.8)
            axis.set(title=name.capitalize(), xlabel="% of the bandwidth of a copy", ylim=(len(labels) - 0.4, -0.6))
            axis.set_xlim(left=0)
            axis.set_yticks(range(len(labels)), labels)
            axis.grid(color="#e6e8ea")
            axis.spines[["top", "right"]].set_visible(False)
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
        figure.savefig(path, metadata={"Date": None})


def _points(results: dict, name: str, series: str, labels: list[str]) -> Iterator[tuple[float, int]]:
    contenders = ("eager", "fused") if series == "PyTorch" else (series,)
    for row in memory_bound(results, name):
        if shares := [share_of_copy(results, row, each) for each in contenders if each in row["laps"]]:
            yield 100 * max(shares), labels.index(label(row))
