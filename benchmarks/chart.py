"""The in-process figures as an SVG bar chart."""

from html import escape

ROW, LABELS, BARS = 30, 310, 380


def chart(multiples: dict[str, float]) -> str:
    rows = []
    for index, (name, multiple) in enumerate(multiples.items()):
        top, width = 44 + ROW * index, BARS * multiple / max(multiples.values())
        colour = "#9aa4b2" if any(word in name for word in ("fastapi", "app.mcp", "plain")) else "#4f46e5"
        rows.append(
            f'<text x="{LABELS - 10}" y="{top + 15}" text-anchor="end">{escape(name)}</text>'
            f'<rect x="{LABELS}" y="{top}" width="{width:.0f}" height="20" rx="3" fill="{colour}"/>'
            f'<text x="{LABELS + width + 8:.0f}" y="{top + 15}">{multiple:.2f}</text>'
        )
    size = f'width="{LABELS + BARS + 70}" height="{54 + ROW * len(rows)}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1a2029">\n'
        f'<rect {size} rx="8" fill="#fff"/>\n'
        '<text x="16" y="26" font-weight="bold">CPU time for each call, as a multiple of its REST call</text>\n'
        + "\n".join(rows)
        + "\n</svg>\n"
    )
