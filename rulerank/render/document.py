"""The renderer-neutral document, and the bar charts of rates that most findings contain."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

lazy from rich.console import Console, ConsoleOptions, RenderableType

from rulerank.render.blocks import Bar, Block, Panel
from rulerank.render.phrases import format_percent
lazy from rulerank.render.terminal import render_blocks

type Rate = tuple[str, int, int]  # label, count, total

_RESCALE_BELOW = 0.1


class Document(NamedTuple):
    blocks: Sequence[Block]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        yield from render_blocks(self.blocks, options.max_width)


def build_rate_bar(
    label: str, count: int, total: int, *, is_baseline: bool = False, is_upper_bound: bool = False
) -> Bar:
    """Return a bar for `count` of `total`. An upper bound is labelled as such and has no length."""
    counts, value = f"{count:,} of {total:,}", format_percent(count, total)
    if is_upper_bound:
        return Bar(label, f"at most {counts}", f"≤ {value}", 0, is_baseline)
    return Bar(label, counts, value, count / total if total else 0, is_baseline)


def build_rate_panel(title: str, rates: Iterable[Rate], highlighted_index: int | None = 0) -> Panel:
    """Return a rescaled panel in which the other rates are baselines of the highlighted one, if any."""
    bars = [
        build_rate_bar(*rate, is_baseline=highlighted_index not in (index, None))
        for index, rate in enumerate(rates)
    ]
    return rescale_bars([Panel(title, bars)])[0]


def rescale_bars(panels: Sequence[Panel]) -> list[Panel]:
    """Put `panels` on one scale. A full bar is 100%, or the highest rate if all are below 10%."""
    max_length = max((bar.length for panel in panels for bar in panel.bars), default=0)
    scale = max_length if 0 < max_length < _RESCALE_BELOW else 1
    return [
        panel._replace(bars=[bar._replace(length=bar.length / scale) for bar in panel.bars])
        for panel in panels
    ]
