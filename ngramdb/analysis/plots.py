"""Four pictures, drawn with Matplotlib, which is imported on use."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ngramdb.common.arrays import Floats, Ints
from ngramdb.common.errors import UsageError, import_extra
from ngramdb.common.feedback import log
from ngramdb.common.outputs import PathLike, whole_file
from ngramdb.common.rows import printable
from ngramdb.counts.ranking import counts_of_counts
from ngramdb.counts.snapshot import Snapshot
from ngramdb.model.explanation import ExplainedToken
from ngramdb.model.tuning import Comparison

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_HEAT_MAP_WORDS = 60
MAX_SURPRISAL_TOKENS = 200
_FORMATS = (".png", ".svg")
_LONGEST_LABEL = 24
_BLUE, _ORANGE = "#2f6fa8", "#d9782d"


def _label(word: str) -> str:
    text = printable(word)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def _fonts_for(labels: Iterable[str]) -> list[str]:
    """The default font, then installed ones for the characters that it lacks."""
    from matplotlib import font_manager

    families: list[str] = []
    missing = {ord(character) for label in labels for character in label}
    installed = sorted(
        (font for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name),
        key=lambda font: (font.name != "DejaVu Sans", font.weight != 400, font.name),
    )
    for font in installed:
        if (missing or not families) and font.style == "normal" and Path(font.fname).exists():
            try:
                covered = missing & font_manager.get_font(font.fname).get_charmap().keys()
            except RuntimeError:  # A font with fixed sizes only, as for coloured emoji.
                continue
            if covered or not families:
                families.append(font.name)
                missing -= covered
    if missing:
        characters = "".join(map(chr, sorted(missing)[:10]))
        log.warning("no installed font has %s; install a Noto font, or save as SVG", characters)
    return families


@contextmanager
def _axes(
    path: PathLike | None,
    labels: Iterable[str],
    size: tuple[float, float] = (7, 4.5),
    panels: int = 1,
) -> Iterator[Any]:
    if path is not None and Path(path).suffix.lower() not in _FORMATS:
        raise UsageError(f"cannot tell the format of {path}; end its name in .png or .svg")
    matplotlib = import_extra("matplotlib", "plot")
    from matplotlib.figure import Figure

    style = {
        "font.family": _fonts_for(labels),
        "text.parse_math": False,
        "text.usetex": False,
        "svg.fonttype": "none",
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # Said once above, instead of for each glyph.
        figure = Figure(size, dpi=130, layout="constrained")
        yield figure.subplots(1, panels, sharey=True)
        if path is not None:
            with whole_file(path) as draft:
                figure.savefig(draft)


def _plain_log_ticks(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda value, _: f"{value:,.0f}")
        axis.set_minor_formatter(lambda value, _: "")


def _ranked_counts(snapshot: Snapshot, n: int) -> tuple[Ints, Ints]:
    """The first and last rank of each distinct count, which is all that the curve needs."""
    counts, times = counts_of_counts(snapshot, n)
    last = times.cumsum()
    return np.column_stack([last - times + 1, last]).ravel(), counts.repeat(2)


def ranks(snapshot: Snapshot, path: PathLike | None) -> "Figure":
    with _axes(path, []) as axes:
        for n in range(1, snapshot.order + 1):
            axes.loglog(*_ranked_counts(snapshot, n), label=f"{n}-grams" if n > 1 else "words")
        _plain_log_ticks(axes.xaxis, axes.yaxis)
        axes.set(xlabel="rank", ylabel="count", title="Rank against frequency")
        axes.legend(frameon=False)
    figure: Figure = axes.figure
    return figure


def heat_map(
    words: Sequence[str], probabilities: Floats, title: str, path: PathLike | None
) -> "Figure":
    labels, side = [_label(word) for word in words], 3 + 0.45 * len(words)
    with _axes(path, labels, (side + 1, side)) as axes:
        from matplotlib.colors import PowerNorm

        shade = PowerNorm(0.5, 0, float(probabilities.max()) or 1)
        image = axes.imshow(probabilities, cmap="Blues", norm=shade)
        axes.set_xticks(range(len(words)), labels, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(words)), labels)
        for (row, column), value in np.ndenumerate(probabilities):
            if value >= 0.0005:
                colour = "white" if value > 0.36 * probabilities.max() else "black"
                text = f"{value:.3f}".removeprefix("0")
                axes.text(column, row, text, ha="center", va="center", size=8, color=colour)
        axes.set(xlabel="next word", ylabel="context", title=f"P(next word | context), {title}")
        axes.figure.colorbar(image, shrink=0.8)
    figure: Figure = axes.figure
    return figure


def surprisal(tokens: Sequence[ExplainedToken], title: str, path: PathLike | None) -> "Figure":
    if len(tokens) > MAX_SURPRISAL_TOKENS:
        raise UsageError(f"a plot holds up to {MAX_SURPRISAL_TOKENS} tokens; give a shorter text")
    labels, bits = [_label(row.token) for row in tokens], np.array([row.bits for row in tokens])
    top = 1.15 * bits[np.isfinite(bits)].max(initial=1)
    with _axes(path, labels, (max(6, 1 + 0.45 * len(tokens)), 4)) as axes:
        colours = [_ORANGE if row.unknown else _BLUE for row in tokens]
        bars = axes.bar(range(len(tokens)), np.minimum(bits, top), color=colours)
        axes.bar_label(bars, [f"{value:.1f}".replace("inf", "∞") for value in bits], size=8)
        axes.set_xticks(range(len(tokens)), labels, rotation=45, ha="right", rotation_mode="anchor")
        axes.set(ylabel="bits", title=f"Surprisal, {title}")
        if unknown := [bar for bar, row in zip(bars, tokens, strict=True) if row.unknown]:
            axes.legend(unknown[:1], ["unknown word"], frameon=False)
    figure: Figure = axes.figure
    return figure


def perplexities(rows: Sequence[Comparison], path: PathLike | None) -> "Figure":
    names = list(dict.fromkeys(row.smoothing for row in rows))
    # Smoothers differ most in what they give to <unk>, so known words get a panel of their own.
    with _axes(path, names, (10, 4), panels=2) as panels:
        for axes, column, title in zip(panels, (2, 3), ("All tokens", "Known words"), strict=True):
            for name, marker in zip(names, "os^vDPX*" * len(names), strict=False):
                values = np.array(
                    [(r.order, r[column]) for r in rows if r.smoothing == name], float
                )
                values = values[np.isfinite(values[:, 1])]
                label = _label(name) + ("" if len(values) else " (infinite)")
                axes.plot(*values.T, marker=marker, label=label)
            axes.set_yscale("log", base=2)
            _plain_log_ticks(axes.yaxis)
            axes.set(xlabel="order", title=title, xticks=sorted({row.order for row in rows}))
        panels[0].set_ylabel("perplexity")
        figure: Figure = panels[0].figure
        figure.legend(handles=panels[0].lines, loc="outside right center", frameon=False)
    return figure
