"""The probes' findings as one picture."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.manifold import TSNE

from emg2speech.storage import MARK, replacing
from emg2speech_training.probe.findings import Findings
from emg2speech_training.probe.gestures import power_points
from emg2speech_training.probe.layers import LayerMap
from emg2speech_training.probe.trials import Trials

_PERPLEXITY = 5  # The authors'.
_LONGEST_LABEL = 24


def save_plot(path: Path, findings: Findings, trials: Trials | None) -> None:
    panels = ["layers", "channels"] if findings.layer_map else []
    if trials:
        panels.append("trials")
    # Names are text, even with dollar signs in them.
    with rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The font has no Chinese, but the JSON has every label.
        figure = Figure((max(5 * len(panels), 9), 4.5), layout="constrained")
        figure.suptitle(findings.verdict)
        axes = figure.subplot_mosaic([[*panels]])
        if findings.layer_map:
            _draw_layers(axes["layers"], findings.layer_map)
            _draw_channels(axes["channels"], findings.layer_map)
        if trials:
            _draw_trials(axes["trials"], trials)
        with replacing(path) as draft:
            figure.savefig(draft, format="png", metadata={"Creator": MARK})


def _draw_layers(axes: Axes, found: LayerMap) -> None:
    axes.plot(found.layers, marker="o", label=found.speech_model)
    axes.axhline(found.mel, color="tab:orange", linestyle="--", label="log-mel")
    axes.axhline(found.best.chance, color="black", linestyle=":", label="chance")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(title="EMG power, predicted from speech", xlabel="layer", ylabel="correlation")
    axes.legend()


def _draw_channels(axes: Axes, found: LayerMap) -> None:
    names = [*found.channels]
    figures = found.channels.values()
    axes.bar(names, [figure.value for figure in figures])
    axes.scatter(names, [figure.chance for figure in figures], color="black", marker="_", s=200, label="chance")
    axes.tick_params("x", labelrotation=90 if len("".join(names)) > 30 else 0)
    axes.set(title=f"Each channel, at layer {found.best_layer}", xlabel="channel", ylabel="correlation")
    axes.legend()


def _draw_trials(axes: Axes, trials: Trials) -> None:
    points = TSNE(perplexity=_PERPLEXITY, init="random", random_state=0).fit_transform(power_points(trials.covariances))
    labels = np.array(trials.labels)
    for index, label in enumerate(dict.fromkeys(trials.labels)):
        # The palette is in pairs of a dark and a light shade, and the dark ones are taken first.
        colour = colormaps["tab20"](2 * index % 20 + index // 10)
        across, up = points[labels == label].T
        axes.scatter(across, up, color=colour, s=14, label=label[:_LONGEST_LABEL])
    axes.set(title=f"The power of the {trials.kind}, by t-SNE", xticks=[], yticks=[])
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small")
