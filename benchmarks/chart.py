"""A dot chart of speed-ups on a logarithmic axis, as SVG."""

import math
from html import escape

COLOURS = ("#d55e00", "#0072b2", "#009e73")
LEFT, TOP, PLOT_WIDTH, ROW_HEIGHT, MARGIN = 190, 76, 600, 16, 30


def text(x, y, words, anchor="start"):
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def line(x1, y1, x2, y2, colour):
    return f'<path d="M{x1:.1f} {y1}L{x2:.1f} {y2}" stroke="{colour}"/>'


def dot(x, y, position):
    """The first series is solid and the others are rings, which tells them apart in grey too."""
    colour = COLOURS[position]
    fill = "none" if position else colour
    return f'<circle cx="{x:.1f}" cy="{y}" r="4" fill="{fill}" stroke="{colour}" stroke-width="2"/>'


def dot_chart(title, series, rows):
    """`rows` maps each row's label to its speed-ups, by the names in `series`."""
    values = [1.0, *(value for row in rows.values() for value in row.values())]
    low = math.floor(math.log2(min(values)))
    high = max(math.ceil(math.log2(max(values))), low + 1)
    width, bottom = LEFT + PLOT_WIDTH + MARGIN, TOP + ROW_HEIGHT * len(rows)

    def x_of(value):
        return LEFT + PLOT_WIDTH * (math.log2(value) - low) / (high - low)

    parts = ['<rect width="100%" height="100%" fill="white"/>', text(LEFT, 20, title)]
    for position, name in enumerate(series):
        x = LEFT + 150 * position
        parts += [dot(x + 5, 38, position), text(x + 15, 42, name)]
    for power in range(low, high + 1):
        x = x_of(2**power)
        label = f"{2**power}x" if power >= 0 else f"1/{2**-power}"
        parts.append(line(x, TOP - 8, x, bottom, "#ddd" if power else "#444"))
        parts += [text(x, y, label, "middle") for y in (TOP - 12, bottom + 16)]
    for number, (label, row) in enumerate(rows.items()):
        y = TOP + ROW_HEIGHT * number
        parts += [line(LEFT, y, LEFT + PLOT_WIDTH, y, "#eee"), text(LEFT - 10, y + 4, label, "end")]
        parts += [dot(x_of(value), y, series.index(name)) for name, value in row.items()]

    size = f'width="{width}" height="{bottom + MARGIN}" viewBox="0 0 {width} {bottom + MARGIN}"'
    font = 'font-family="sans-serif" font-size="12"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>', *parts, "</svg>\n"]
    )
