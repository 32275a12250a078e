"""Turn the comparison's results into a Markdown table and a chart."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from appliance.core.value import JsonObject

OURS, PEER = "appliance", "llama-server"
WORKLOADS = {
    "calls": "Tool calls",
    "json": "Schema-bound JSON",
    "rewrite": "Rewriting a file",
    "prose": "Prose",
    "prefill": "Prefill",
    "clients": "Four clients at once",
    "restart": "First token after a restart",
}
_COLOURS = {OURS: "#1f6feb", PEER: "#6e7781", f"{PEER}, speculating": "#afb8c1", "Ollama": "#d4a72c"}

Rows = Sequence[JsonObject]


def speedup(rows: Rows, workload: str, server: str) -> float | None:
    """The median, over the cases, of tokens a second against llama-server's on the same case."""
    own, peer = _cases(rows, workload, server), _cases(rows, workload, PEER)
    if not own or not peer:
        return None
    if workload == "restart":
        return median(map(_rate, own.values())) / median(map(_rate, peer.values()))
    return median(_rate(own[case]) / _rate(peer[case]) for case in own)


def table(rows: Rows) -> str:
    servers = [name for name in _COLOURS if any(row["server"] == name for row in rows)]
    lines = [["Work", *servers, "Same output"], ["---"] * (len(servers) + 2)]
    for workload, title in WORKLOADS.items():
        if ours := _cases(rows, workload, OURS):
            peer = _cases(rows, workload, PEER)
            pairs = [] if workload in ("prefill", "restart") else [(ours[case], peer[case]) for case in ours]
            same = [one == other for a, b in pairs for one, other in zip(a["output"], b["output"], strict=True)]
            cells = [_cell(rows, workload, server) for server in servers]
            lines.append([title, *cells, f"{sum(same)} of {len(same)}" if same else ""])
    peaks = [[row["megabytes"] for row in rows if row["server"] == name and "megabytes" in row] for name in servers]
    if any(peaks):
        lines.append(["Peak memory", *(f"{max(peak):,.0f} MB" if peak else "" for peak in peaks), ""])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def chart(rows: Rows) -> str:
    """The restart is left out: its bar would flatten all the others."""
    bars = {
        title: {server: ratio for server in _COLOURS if (ratio := speedup(rows, workload, server))}
        for workload, title in WORKLOADS.items()
        if workload != "restart" and _cases(rows, workload, OURS)
    }
    left, top = 170, 72
    scale = 500 / max(ratio for group in bars.values() for ratio in group.values())
    parts = ['<text x="16" y="26" font-size="16" font-weight="bold">Speed against llama-server at its defaults</text>']
    x = 16
    for server, colour in _COLOURS.items():
        parts.append(f'<rect x="{x}" y="40" width="12" height="12" fill="{colour}"/>')
        parts.append(f'<text x="{x + 17}" y="51">{server}</text>')
        x += 44 + 7 * len(server)
    y = top
    for title, group in bars.items():
        parts.append(f'<text x="{left - 10}" y="{y + 8 * len(group) + 4}" text-anchor="end">{title}</text>')
        for server, ratio in group.items():
            parts.append(
                f'<rect x="{left}" y="{y}" width="{ratio * scale:.0f}" height="14" fill="{_COLOURS[server]}"/>'
            )
            label = left + max(ratio, 1) * scale + 6
            parts.append(f'<text x="{label:.0f}" y="{y + 11}" font-size="12">{ratio:.2f}&#215;</text>')
            y += 16
        y += 14
    parts.append(f'<path d="M{left + scale:.0f} {top - 6}V{y - 10}" stroke="#24292f" stroke-dasharray="3 3"/>')
    frame = f'<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{y}" font-family="sans-serif" font-size="13">'
    return "\n".join([frame, f'<rect width="740" height="{y}" fill="white"/>', *parts, "</svg>\n"])


def _cases(rows: Rows, workload: str, server: str) -> dict[int, JsonObject]:
    wanted = (row for row in rows if (row["workload"], row["server"]) == (workload, server))
    return {row["case"]: row for row in wanted if not row.get("priming")}


def _rate(row: JsonObject) -> float:
    return float(row["tokens"] / row["seconds"])


def _cell(rows: Rows, workload: str, server: str) -> str:
    if not (cases := _cases(rows, workload, server)):
        return ""
    rate = median(map(_rate, cases.values()))
    figure = f"{1 / rate:.2f} s" if workload == "restart" else f"{rate:.1f}"
    return figure if server == PEER else f"{figure} ({speedup(rows, workload, server):.2f}\N{MULTIPLICATION SIGN})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    options = parser.parse_args()
    rows = [json.loads(line) for line in options.results.read_text().splitlines()]
    print(table(rows))
    if options.chart:
        options.chart.write_text(chart(rows))


if __name__ == "__main__":
    main()
