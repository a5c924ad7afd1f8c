"""Hits a second as an SVG bar chart."""

from collections.abc import Mapping
from html import escape

from benchmarks.throughput.servers import RUNIC

WIDTH, MARGIN = 720, 20
BARS_LEFT, BARS_WIDTH = 124, 510
LINE, BAR = 26, 18

# It brings its own background, since a page's theme need not be the one that the browser reports.
_STYLE = """
svg { --paper: #ffffff; --ink: #1f2328; --soft: #59636e; --other: #afb8c1; --ours: #0969da }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #f0f6fc; --soft: #9198a1; --other: #4d5560; --ours: #4493f8 }
}
text { font: 14px system-ui, sans-serif; fill: var(--soft) }
rect { fill: var(--other) }
.paper { fill: var(--paper) }
.title { font-size: 17px }
.title, .kind, .ours text { font-weight: 600; fill: var(--ink) }
.ours rect { fill: var(--ours) }
"""


def _bar(name: str, rate: float, fastest: float, y: int) -> str:
    width = max(1.0, BARS_WIDTH * rate / fastest)
    return (
        f'<g class="{"ours" if name == RUNIC else "other"}">'
        f'<text x="{BARS_LEFT - 10}" y="{y}" text-anchor="end">{escape(name)}</text>'
        f'<rect x="{BARS_LEFT}" y="{y - 14}" width="{width:.1f}" height="{BAR}" rx="2"/>'
        f'<text x="{BARS_LEFT + width + 8:.1f}" y="{y}">{rate:,.0f}</text></g>'
    )


def chart(hit_rates: Mapping[str, Mapping[str, float]]) -> str:
    """One group of bars for each kind of request, all to one scale."""
    title = "Cache hits per second, on one core"
    fastest = max(rate for rates in hit_rates.values() for rate in rates.values())
    y = MARGIN + 14
    parts = [f'<text class="title" x="{MARGIN}" y="{y}">{title}</text>']
    for kind, rates in hit_rates.items():
        y += LINE + 12
        parts.append(f'<text class="kind" x="{MARGIN}" y="{y}">{escape(kind)}</text>')
        for name, rate in sorted(rates.items(), key=lambda pair: -pair[1]):
            y += LINE
            parts.append(_bar(name, rate, fastest, y))
    height = y + MARGIN + 4
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img">',
        f"<title>{title}</title>",
        f"<style>{_STYLE}</style>",
        f'<rect class="paper" width="{WIDTH}" height="{height}" rx="8"/>',
        *parts,
        "</svg>\n",
    ]
    return "\n".join(lines)
