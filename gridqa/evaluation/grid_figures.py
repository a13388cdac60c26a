"""The paper's three figures, for each model that was trained."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gridqa.domain.arrays import Mask
from gridqa.domain.models import TrainedModel
from gridqa.grid.snapshots import Scores, Snapshots

Results = dict[str, tuple[TrainedModel, Scores]]


def draw_figures(folder: Path, results: Results, snapshots: Snapshots, truth: Mask, training: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _learning_curves(results).savefig(folder / "grid-learning-curves.png", dpi=110)
    _scores_over_time(results, snapshots, truth, training).savefig(folder / "grid-scores.png", dpi=110)
    _attribution(results, snapshots.features).savefig(folder / "grid-attribution.png", dpi=110)


def _panels(rows: int, columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).ravel())
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _learning_curves(results: Results) -> Figure:
    figure, panels = _panels(1, len(results), 4.2, 3.4)
    for panel, (name, (model, _)) in zip(panels, results.items(), strict=True):
        for curve, losses in model.curves.items():
            style = f"{'C1' if 'phase_1' in curve else 'C0'}{'--' if 'training' in curve else '-'}"
            marker = "o" if len(losses) < 10 else None
            panel.plot(range(1, len(losses) + 1), losses, style, marker=marker, label=curve.replace("_", " "))
        if model.settings["method"] == "paper":
            panel.set(yscale="log", ylabel="Mean squared error")
        else:
            panel.set(ylabel="Negative log-likelihood")
        panel.set(title=name, xlabel="Epoch")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    panels[0].legend(frameon=False)
    return figure


def _scores_over_time(results: Results, snapshots: Snapshots, truth: Mask, training: int) -> Figure:
    figure, panels = _panels(len(results), 1, 12, 2.7)
    time, truth = snapshots.time_s[training:].astype("datetime64[s]"), truth[training:]
    for panel, (name, (_, scores)) in zip(panels, results.items(), strict=True):
        score = scores.score[training:]
        panel.plot(time, score, color="0.55", linewidth=0.5, label="score")
        panel.plot(time[truth], score[truth], "C3.", markersize=3, label="labelled event")
        panel.axhline(scores.threshold, color="C0", linestyle="--", linewidth=1, label="threshold")
        panel.set(title=f"{name}, last quarter of the data", yscale="log", ylabel="Score")
        panel.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def _attribution(results: Results, features: list[str]) -> Figure:
    shares = {name: scores.blame.sum((0, 1)) / max(len(scores.blame), 1) for name, (_, scores) in results.items()}
    shown = np.sort(np.argsort(-np.sum(list(shares.values()), axis=0))[:15])
    figure, panels = _panels(1, len(results), 4.2, 1.4 + 0.3 * len(shown))
    for panel, (name, share) in zip(panels, shares.items(), strict=True):
        panel.barh(range(len(shown)), share[shown])
        panel.set_yticks(range(len(shown)), [features[number] for number in shown], parse_math=False)
        panel.set(title=name, xlabel="Mean share of an anomalous snapshot")
    return figure
