"""DET and reliability plots as SVG text. The page sets their colors through CSS variables such as --line."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from statistics import NormalDist

from malgwi.evaluation.detection import DetCurve, ReliabilityCurve

PLOT_SIZE, LEFT_MARGIN, TOP_MARGIN, RIGHT_MARGIN, BOTTOM_MARGIN = 300, 52, 12, 16, 44  # pixels
DET_TICKS = (0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95)
RELIABILITY_TICKS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
SERIES_COLORS = ("var(--good,#14795c)", "var(--doubt,#966000)")
GRID_COLOR, TEXT_COLOR = "var(--line,#e0e4ea)", "var(--faint,#5d6879)"

AxisScale = Callable[[float], float]  # maps a rate to an axis position in [0, 1]


def render_det_plot(curves: Mapping[str, DetCurve]) -> str:
    """Plot up to two named curves on normal-deviate axes, where Gaussian score distributions give a straight line."""
    lines = [
        _render_polyline(zip(curve.false_accepts, curve.false_rejects, strict=True), _scale_probit)
        for curve in curves.values()
    ]
    axes = _render_axes(DET_TICKS, _scale_probit, "Wrong guesses accepted", "Right guesses not accepted")
    return _render_svg("DET curve", axes, dict(zip(curves, lines, strict=True)), legend_x=LEFT_MARGIN + PLOT_SIZE - 84)


def render_reliability_plot(curves: Mapping[str, ReliabilityCurve]) -> str:
    """Plot up to two named curves. A dot's area grows with the sample count of its bin."""
    series_shapes = {}
    for name, (mean_confidence, accuracy, counts) in curves.items():
        dots = [
            '<circle cx="{}" cy="{}" '.format(*_to_pixels(x, y, float))
            + f'r="{2 + 8 * (count / counts.sum()) ** 0.5:.1f}" fill-opacity=".6" stroke="none">'
            + f"<title>{count:,} at {x:.2f}: {y:.1%} right</title></circle>"
            for x, y, count in zip(mean_confidence, accuracy, counts, strict=True)
        ]
        series_shapes[name] = _render_polyline(zip(mean_confidence, accuracy, strict=True), float) + "".join(dots)
    axes = _render_axes(RELIABILITY_TICKS, float, "Confidence", "Right")
    diagonal = f'<g stroke="{TEXT_COLOR}" stroke-dasharray="4 4">{_render_polyline([(0, 0), (1, 1)], float)}</g>'
    return _render_svg("Reliability", axes + diagonal, series_shapes, legend_x=LEFT_MARGIN + 12)


def _scale_probit(rate: float) -> float:
    low, deviate, high = map(
        NormalDist().inv_cdf, (DET_TICKS[0], min(max(rate, DET_TICKS[0]), DET_TICKS[-1]), DET_TICKS[-1])
    )
    return (deviate - low) / (high - low)


def _to_pixels(x: float, y: float, scale: AxisScale) -> tuple[int, int]:
    return round(LEFT_MARGIN + PLOT_SIZE * scale(x)), round(TOP_MARGIN + PLOT_SIZE * (1 - scale(y)))


def _render_polyline(points: Iterable[tuple[float, float]], scale: AxisScale) -> str:
    # deduplicated, to bound the size
    pixels = dict.fromkeys("{},{}".format(*_to_pixels(x, y, scale)) for x, y in points)
    return f'<polyline fill="none" points="{" ".join(pixels)}"/>'


def _render_axes(ticks: Sequence[float], scale: AxisScale, x_label: str, y_label: str) -> str:
    parts = []
    for tick in ticks:
        (x, y), label = _to_pixels(tick, tick, scale), f"{100 * tick:g}%"
        parts += [
            f'<path stroke="{GRID_COLOR}" d="M{x},{TOP_MARGIN}v{PLOT_SIZE}M{LEFT_MARGIN},{y}h{PLOT_SIZE}"/>',
            f'<text x="{x}" y="{TOP_MARGIN + PLOT_SIZE + 18}" text-anchor="middle">{label}</text>',
            f'<text x="{LEFT_MARGIN - 5}" y="{y + 4}" text-anchor="end">{label}</text>',
        ]
    parts += [
        f'<text x="{LEFT_MARGIN + PLOT_SIZE // 2}" y="{TOP_MARGIN + PLOT_SIZE + 38}" '
        f'text-anchor="middle">{x_label}</text>',
        f'<text transform="translate(11,{TOP_MARGIN + PLOT_SIZE // 2}) rotate(-90)" '
        f'text-anchor="middle">{y_label}</text>',
    ]
    return "".join(parts)


def _render_svg(title: str, axes: str, series_shapes: Mapping[str, str], legend_x: int) -> str:
    series = [
        f'<g fill="{SERIES_COLORS[index]}">'
        f'<g stroke="{SERIES_COLORS[index]}" stroke-width="2" stroke-linejoin="round">{shapes}</g>'
        f'<text x="{legend_x}" y="{TOP_MARGIN + 20 + 18 * index}" font-weight="600">● {escape(name)}</text></g>'
        for index, (name, shapes) in enumerate(series_shapes.items())
    ]
    view_box = f"0 0 {LEFT_MARGIN + PLOT_SIZE + RIGHT_MARGIN} {TOP_MARGIN + PLOT_SIZE + BOTTOM_MARGIN}"
    content = axes + "".join(series)
    return (
        f'<svg viewBox="{view_box}" role="img" aria-label="{title}" font-size="12" fill="{TEXT_COLOR}">{content}</svg>'
    )
