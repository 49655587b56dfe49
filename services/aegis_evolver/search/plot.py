"""A search as an SVG: each timed trial's speed against the baseline, and the winner's lineage as it was confirmed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from xml.sax.saxutils import escape

from aegis.markdown import printable
from aegis.tuning import BASELINE, Trial, Tuning

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 860, 64, 836, 72, 372
LINE_HEIGHT = 20
MAX_LABEL_CHARS = 110
_INK, _FAINT, _GRID, _WINNER = "#1f2328", "#6e7781", "#e4e7eb", "#0969da"
_COLOURS = {"faster": "#1a7f37", "same": "#8c959f", "slower": "#cf222e"}


@dataclass(frozen=True)
class _Axes:
    trials: int
    low: float
    high: float

    def x(self, trial: int) -> float:
        return round(LEFT + (RIGHT - LEFT) * trial / (self.trials + 1), 1)

    def y(self, speed: float) -> float:
        share = math.log(min(max(speed, self.low), self.high) / self.low) / math.log(self.high / self.low)
        return round(BOTTOM - (BOTTOM - TOP) * share, 1)


def plot(tuning: Tuning, trials: Sequence[Trial]) -> str:
    speeds = {BASELINE: 1.0}
    for trial in trials:
        speeds[trial.number] = speeds[trial.parent] * (trial.gain.value if trial.gain else 1.0)
    confirmed = list(accumulate((step.gain.value for step in tuning.lineage), mul, initial=1.0))
    shown = [*speeds.values(), *confirmed]
    axes = _Axes(len(trials), min(shown) / 1.1, max(shown) * 1.1)
    height = BOTTOM + 56 + LINE_HEIGHT * len(tuning.lineage)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" '
        'font-size="12">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        _text(LEFT, 26, f"{tuning.subject[-60:]}: {tuning.headline}", extra='font-size="15" font-weight="bold"'),
        *_frame(axes),
        *(_mark(trial, speeds[trial.parent], axes) for trial in trials),
        *_lineage(tuning, confirmed, axes),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _frame(axes: _Axes) -> Iterator[str]:
    key = [*((f"● {status}", colour) for status, colour in _COLOURS.items()), ("× not timed", _FAINT)]
    for place, (words, colour) in enumerate([*key, ("◆ the winner's steps, timed afresh", _WINNER)]):
        yield _text(LEFT + 84 * place, 52, words, colour)
    step = math.log(axes.high / axes.low) / 6
    for tick in range(math.ceil(math.log(axes.low) / step), math.floor(math.log(axes.high) / step) + 1):
        speed = math.exp(tick * step)
        yield f'<path d="M{LEFT} {axes.y(speed)}H{RIGHT}" stroke="{_GRID if tick else _FAINT}"/>'
        yield _text(LEFT - 8, axes.y(speed) + 4, f"{speed:.2f}×", _FAINT, 'text-anchor="end"')
    for number in range(0, axes.trials + 1, axes.trials // 20 + 1):
        yield _text(axes.x(number), BOTTOM + 18, str(number), _FAINT, 'text-anchor="middle"')
    yield _text(RIGHT, BOTTOM + 34, "speed against the baseline, by trial", _FAINT, 'text-anchor="end"')


def _mark(trial: Trial, parent_speed: float, axes: _Axes) -> str:
    x, gain = axes.x(trial.number), trial.gain
    if gain is None:
        shape = _text(x, BOTTOM, "×", _FAINT, 'text-anchor="middle"')
    else:
        low, value, high = (axes.y(parent_speed * ratio) for ratio in (gain.low, gain.value, gain.high))
        colour = _COLOURS[trial.status]
        shape = f'<path d="M{x} {low}V{high}" stroke="{colour}"/><circle cx="{x}" cy="{value}" r="3" fill="{colour}"/>'
    return f"<g><title>{escape(printable(f'{trial.change} ({trial.status})'))}</title>{shape}</g>"


def _lineage(tuning: Tuning, speeds: Sequence[float], axes: _Axes) -> Iterator[str]:
    numbers = [BASELINE, *(step.trial for step in tuning.lineage)]
    points = [(axes.x(number), axes.y(speed)) for number, speed in zip(numbers, speeds, strict=True)]
    yield f'<polyline points="{" ".join(f"{x},{y}" for x, y in points)}" fill="none" stroke="{_WINNER}"/>'
    for row, (step, (x, y)) in enumerate(zip(tuning.lineage, points[1:], strict=True)):
        yield f'<path d="M{x} {y}m0-6l6 6-6 6-6-6z" fill="{_WINNER}"/>'
        words = f"trial {step.trial}: {step.credit}, {step.layer}: {step.change}"
        yield _text(LEFT, BOTTOM + 56 + LINE_HEIGHT * row, words)


def _text(x: float, y: float, words: str, colour: str = _INK, extra: str = "") -> str:
    words = words if len(words) <= MAX_LABEL_CHARS else f"{words[: MAX_LABEL_CHARS - 1]}…"
    return f'<text x="{x}" y="{y}" fill="{colour}" {extra}>{escape(printable(words))}</text>'
