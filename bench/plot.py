"""Draws points on logarithmic axes, as a small SVG."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from xml.sax.saxutils import escape

WIDTH, HEIGHT = 720, 420
LEFT, RIGHT, TOP, BOTTOM = 64, WIDTH - 24, 64, HEIGHT - 52
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7"]  # distinct to the colour-blind too
LETTER_WIDTH, LINE_HEIGHT = 6.2, 12


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    label: str = ""
    group: str = ""  # a faint line joins the points of a group, across series


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[Point]
    joined: bool = False


class Axis:
    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        margin = max(0.05, 0.06 * math.log10(max(values) / min(values)))
        self.low = math.log10(min(values)) - margin
        self.high = math.log10(max(values)) + margin
        self.start, self.end = start, end

    def place(self, value: float) -> float:
        share = (math.log10(value) - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> list[float]:
        """The roundest numbers of which the axis has a few."""
        decades = range(math.floor(self.low), math.ceil(self.high))
        for leads in ([1], [1, 2, 5], [1, 1.5, 2, 3, 5, 7], [n / 2 for n in range(2, 20)]):
            values = [lead * 10.0**decade for decade in decades for lead in leads]
            inside = [value for value in values if self.low <= math.log10(value) <= self.high]
            if len(inside) >= 4:
                break
        return inside


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" {attributes}>{escape(text)}</text>'


def _line(places: Sequence[tuple[float, float]], colour: str, width: float = 1) -> str:
    points = " ".join(f"{x},{y}" for x, y in places)
    return f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def _grid(across: Axis, up: Axis, x_title: str, y_title: str) -> list[str]:
    centred = 'text-anchor="middle"'
    parts = []
    for tick in across.ticks():
        x = across.place(tick)
        parts.append(_line([(x, TOP), (x, BOTTOM)], "#eee"))
        parts.append(_text(x, BOTTOM + 16, f"{tick:g}", centred))
    for tick in up.ticks():
        y = up.place(tick)
        parts.append(_line([(LEFT, y), (RIGHT, y)], "#eee"))
        parts.append(_text(LEFT - 6, y + 4, f"{tick:g}", 'text-anchor="end"'))
    parts.append(_line([(LEFT, TOP), (LEFT, BOTTOM), (RIGHT, BOTTOM)], "#888"))
    parts.append(_text((LEFT + RIGHT) / 2, HEIGHT - 14, x_title, centred))
    parts.append(_text(-(TOP + BOTTOM) / 2, 18, y_title, f'{centred} transform="rotate(-90)"'))
    return parts


def _labels(points: Sequence[Point], across: Axis, up: Axis) -> list[str]:
    """Each goes to the nearest place around its point where it covers nothing."""
    centres = [(across.place(point.x), up.place(point.y)) for point in points]
    taken = [(x - 4, y + 6, 8.0) for x, y in centres]  # left, baseline and width

    def is_free(left: float, baseline: float, width: float) -> bool:
        covers = any(
            left < x + other and x < left + width and abs(baseline - y) < LINE_HEIGHT
            for x, y, other in taken
        )
        return not covers and left > LEFT and left + width < WIDTH

    parts = []
    for point, (x, y) in zip(points, centres, strict=True):
        if point.label:
            width = LETTER_WIDTH * len(point.label)
            sides = (x + 7, x - 7 - width)
            places = [(left, y + rise, width) for rise in (-5, 4, 14, -16, 25) for left in sides]
            taken.append(next((place for place in places if is_free(*place)), places[0]))
            parts.append(_text(*taken[-1][:2], point.label, 'font-size="11"'))
    return parts


def svg(title: str, x_title: str, y_title: str, all_series: Sequence[Series]) -> str:
    """Every coordinate is above zero, and there is at least one point."""
    points = [point for series in all_series for point in series.points]
    across = Axis([point.x for point in points], LEFT, RIGHT)
    up = Axis([point.y for point in points], BOTTOM, TOP)

    def places(some: Sequence[Point]) -> list[tuple[float, float]]:
        return [(across.place(point.x), up.place(point.y)) for point in some]

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}"'
        ' font-family="sans-serif" font-size="12" fill="#222">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="#fff"/>',
        _text(LEFT, 24, title, 'font-weight="bold"'),
        *_grid(across, up, x_title, y_title),
    ]
    for group in sorted({point.group for point in points} - {""}):
        parts.append(_line(places([point for point in points if point.group == group]), "#ccc"))
    legend_x: float = LEFT + 4
    for series, colour in zip(all_series, COLOURS, strict=False):
        if series.joined:
            parts.append(_line(places(series.points), colour, 2))
        for x, y in [*places(series.points), (legend_x, 44)]:
            parts.append(f'<circle cx="{x:g}" cy="{y:g}" r="4" fill="{colour}"/>')
        parts.append(_text(legend_x + 9, 48, series.name))
        legend_x += 40 + LETTER_WIDTH * len(series.name)
    return "\n".join([*parts, *_labels(points, across, up), "</svg>", ""])
