"""The race's figures as an SVG: a panel of bars for each line."""

from html import escape

from lines import LINES, SYSTEMS, TABLE_FORMATS, Results, cell

COLUMNS, PANEL_WIDTH, PANEL_HEIGHT = 3, 330, 210
LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT = 108, 140, 19
BERGY, FORMAT, REFERENCE = "#0b6bcb", "#77808a", "#c4cad1"


def chart(results: Results) -> str:
    names = [name for name in LINES if results.get(name)]
    width, height = COLUMNS * PANEL_WIDTH, -(-len(names) // COLUMNS) * PANEL_HEIGHT + 28
    panels = [
        f'<g transform="translate({place % COLUMNS * PANEL_WIDTH},{place // COLUMNS * PANEL_HEIGHT})">'
        f"{panel(results, name)}</g>"
        for place, name in enumerate(names)
    ]
    key = "Dark grey: table formats. Light grey: databases, for reference. A pointed bar is cut short."
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
            ' font-family="sans-serif" font-size="11" fill="#1c2128">',
            f'<rect width="{width}" height="{height}" fill="white"/>',
            *panels,
            f'<text x="12" y="{height - 10}">{key}</text>',
            "</svg>\n",
        ]
    )


def panel(results: Results, name: str) -> str:
    line, figures = LINES[name], results[name]
    order = sorted(figures, key=figures.__getitem__, reverse=line.more_is_better)
    # One slow peer must not shrink all the other bars to nothing.
    full = min(max(figures.values()), 4 * figures[order[len(order) // 2]]) or 1
    better = "more" if line.more_is_better else "less"
    parts = [
        f'<text x="12" y="20" font-size="13" font-weight="bold">{escape(line.title)}</text>',
        f'<text x="12" y="35" fill="{FORMAT}">{line.unit}, {better} is better</text>',
    ]
    for row, system in enumerate(order):
        top, length = 43 + row * ROW_HEIGHT, max(1, BAR_WIDTH * min(1, figures[system] / full))
        colour = BERGY if system.startswith("bergy") else FORMAT if system in TABLE_FORMATS else REFERENCE
        end = "l7,7 l-7,7" if figures[system] > full else "v14"
        parts += [
            f'<text x="{LABEL_WIDTH - 6}" y="{top + 11}" text-anchor="end">{SYSTEMS[system]}</text>',
            f'<path d="M{LABEL_WIDTH},{top} h{length:.1f} {end} H{LABEL_WIDTH} z" fill="{colour}"/>',
            f'<text x="{LABEL_WIDTH + length + 10:.1f}" y="{top + 11}">{cell(results, name, system)}</text>',
        ]
    return "".join(parts)
