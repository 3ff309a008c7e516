"""Draws whole jobs as pairs of bars. It has a background of its own, so any page may show it."""

import math
from html import escape

from cells import Duel, number, time

WIDTH, TOP, ROW, BAR = 760, 62, 50, 16
MARGIN, BARS_LEFT, LONGEST_BAR = 18, 232, 260

STYLE = """<style>
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.card { fill: #fff; stroke: #d0d7de } .ours { fill: #0969da } .usual { fill: #afb8c1 }
.quiet { fill: #59636e } .job { font-size: 14px; font-weight: 600 }
.times { font-size: 19px; font-weight: 700; text-anchor: end }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .card { fill: #0d1117; stroke: #3d444d }
  .ours { fill: #4493f8 } .usual { fill: #59636e } .quiet { fill: #9198a1 }
}
</style>"""


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{style}">{escape(words)}</text>'


def pair(job: Duel, top: int) -> list[str]:
    longest = max(job.ours.seconds, job.rival.seconds)
    speedup = number(job.rival.seconds / job.ours.seconds, "\N{MULTIPLICATION SIGN}")
    shapes = [
        text(MARGIN, top + BAR + 6, job.task, "job"),
        text(WIDTH - MARGIN, top + BAR + 8, speedup, "times ours"),
    ]
    for y, way, name, bar_style, text_style in (
        (top, job.ours, "Tailrace", "ours", ""),
        (top + BAR + 2, job.rival, job.against.replace("`", ""), "usual", "quiet"),
    ):
        length = LONGEST_BAR * way.seconds / longest
        shapes += [
            f'<rect x="{BARS_LEFT}" y="{y}" width="{length:.1f}" height="{BAR}" rx="2" '
            f'class="{bar_style}"/>',
            text(BARS_LEFT + length + 7, y + BAR - 3, f"{time(way)}, {name}", text_style),
        ]
    return shapes


def draw(jobs: list[Duel], machine: str) -> str:
    jobs = [job for job in jobs if not math.isnan(job.ours.seconds + job.rival.seconds)]
    height = TOP + ROW * len(jobs)
    title = "The time of whole jobs, with Tailrace and in the usual way"
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img">',
        f"<title>{title}</title>",
        STYLE,
        f'<rect x=".5" y=".5" width="{WIDTH - 1}" height="{height - 1}" rx="6" class="card"/>',
        text(MARGIN, 26, title, "job"),
        text(
            MARGIN, 45, f"{machine}. Shorter is faster, and each pair has its own scale.", "quiet"
        ),
        *(shape for n, job in enumerate(jobs) for shape in pair(job, TOP + n * ROW)),
        "</svg>",
    ]
    return "\n".join(lines) + "\n"
