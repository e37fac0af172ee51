"""Draws the ratios as an SVG chart: a row for each case, and a panel of bars for each figure."""

from html import escape

from results import FIGURES, Results, is_behind

MARGIN = 20
LABELS = 260
PANEL = 220
# The length of a bar whose ratio is 1. Longer ones are cut at LONGEST, and their label tells the rest.
UNIT = 110
LONGEST = 1.55
ROW = 20
TOP = 84
STYLE = """
text { font: 12px system-ui, "Segoe UI", Helvetica, Arial, sans-serif; fill: #24292f }
.title { font-size: 16px; font-weight: 600 }
.heading { font-weight: 600 }
.note { fill: #57606a }
.ahead { fill: #2f7fc1 }
.behind { fill: #d9822b }
.peer { fill: #e6e9ed }
"""


def _text(x: float, y: float, words: str, style: str = "label") -> str:
    return f'<text x="{x:g}" y="{y:g}" class="{style}">{escape(words)}</text>'


def _bar(x: float, baseline: float, ratio: float, style: str) -> str:
    width = UNIT * min(ratio, LONGEST)
    return f'<rect x="{x:g}" y="{baseline - 11:g}" width="{width:.1f}" height="13" class="{style}"/>'


def _ratio(x: float, baseline: float, ratio: float) -> list[str]:
    """Tenon's bar lies over the peer's, and a line marks where the peer's ends."""
    return [
        _bar(x, baseline, 1, "peer"),
        _bar(x, baseline, ratio, "behind" if is_behind(ratio) else "ahead"),
        f'<path d="M{x + UNIT:g} {baseline - 14:g}v{ROW}" stroke="#57606a"/>',
        _text(round(x + UNIT * min(max(ratio, 1), LONGEST) + 6), baseline, f"{ratio:.2f}"),
    ]


def draw(results: Results) -> str:
    panels = {figure: MARGIN + LABELS + index * PANEL for index, figure in enumerate(FIGURES)}
    parts = [
        _text(MARGIN, 30, "Tenon over the better of ONNX Runtime and OpenVINO", "title"),
        _text(MARGIN, 50, "Shorter is better. The line marks the better peer, at 1.", "note"),
        *(_text(x, TOP, FIGURES[figure], "heading") for figure, x in panels.items()),
    ]
    y = TOP
    for group, cases in results.groups().items():
        parts.append(_text(MARGIN, y, group, "heading"))
        for case in cases:
            y += ROW
            parts.append(_text(MARGIN, y, case.description))
            parts += [part for figure, x in panels.items() for part in _ratio(x, y, case.ratio(figure))]
        y += ROW + ROW // 2
    width, height = MARGIN + LABELS + len(panels) * PANEL, y - ROW // 2
    size = f'width="{width}" height="{height}"'
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {height}">',
        f"<style>{STYLE}</style>",
        f'<rect {size} fill="#fff"/>',
    ]
    return "\n".join([*head, *parts, "</svg>\n"])
