"""The report's charts, as inline SVG."""

import io
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

INK, CASE, CONTROL = "#1d2733", "#1f6f8b", "#b4653a"
MAX_LABELLED_POOLS = 6
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "prism",
    "font.family": "sans-serif",
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": "#aab3bc",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def firing_grid(grid: dict[str, list[list[dict[str, int]]]]) -> str:
    with rc_context(_STYLE):
        figure, panels = _panels(len(grid), height=2.5)
        for (kind, cells), axes in zip(grid.items(), panels, strict=True):
            rates = np.array([[c["fired"] / c["asked"] if c["asked"] else np.nan for c in row] for row in cells])
            axes.imshow(rates, cmap="Blues", vmin=0, vmax=1, interpolation="none")
            axes.set(title=kind, xlabel="patients' pool")
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator(MAX_LABELLED_POOLS, integer=True))
            if len(cells) <= MAX_LABELLED_POOLS:
                for (model, pool), rate in np.ndenumerate(rates):
                    label = "·" if np.isnan(rate) else f"{rate * 100:.0f}"
                    style = {
                        "color": "white" if rate > 0.55 else INK,
                        "weight": "bold" if model == pool else "normal",
                    }
                    axes.text(pool, model, label, ha="center", va="center", size=8, **style)
        panels[0].set_ylabel("model")
        if len(rates) > MAX_LABELLED_POOLS:
            figure.colorbar(axes.images[0], ax=panels, format=PercentFormatter(1), shrink=0.7)
        return _svg(figure)


def agreement_levels(agreement: dict[str, list[int]], cases: tuple[str, ...]) -> str:
    with rc_context(_STYLE):
        figure, panels = _panels(len(agreement), height=2.2)
        for (kind, counts), axes in zip(agreement.items(), panels, strict=True):
            shares = np.array(counts) / max(sum(counts), 1)
            bars = axes.bar(range(len(counts)), shares, color=CASE if kind in cases else CONTROL)
            if len(counts) <= MAX_LABELLED_POOLS:
                axes.bar_label(bars, [f"{count:,}" for count in counts], size=8, padding=1)
            axes.set(title=kind, xlabel="models that fired", ylim=(0, 1.12), yticks=[0, 0.5, 1])
            axes.xaxis.set_major_locator(MaxNLocator(MAX_LABELLED_POOLS, integer=True))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        panels[0].set_ylabel("share of examples")
        return _svg(figure)


def _panels(count: int, height: float) -> tuple[Figure, Any]:
    figure = Figure(figsize=(10, height), layout="constrained")
    return figure, figure.subplots(1, count, sharey=True)


def _svg(figure: Figure) -> str:
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    text = buffer.getvalue()
    return text[text.index("<svg") :]
