"""Evaluations as a table, as JSON, and as one HTML page that needs no other file."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import msgspec
import numpy as np
from matplotlib.image import imsave
from tabulate import tabulate

from emg2speech import Audio, mel
from emg2speech.bundles import Bundle
from emg2speech.storage import MARK, write_whole
from emg2speech_training.evaluation import metrics
from emg2speech_training.evaluation.evaluate import Evaluation, evaluate, follows_the_recording
from emg2speech_training.evaluation.judges import Judges
from emg2speech_training.evaluation.measures import measures_in
from emg2speech_training.evaluation.selection import Selection
from emg2speech_training.evaluation.table import table_of

_LOG_MEL_RANGE = 9
RESULTS = "results.json"
PAGE = "report.html"


@dataclass(frozen=True)
class Speech:
    """For each row of a report."""

    recorded: list[Audio | None]
    spoken: list[list[Audio]]  # By each bundle. Empty for one that only writes.


@dataclass(frozen=True)
class Report:
    corpus: str
    rows: str  # Which ones.
    recognizer: str | None
    evaluations: Sequence[Evaluation]
    generator: str = MARK

    def __str__(self) -> str:
        table = tabulate(table_of(self.evaluations), "firstrow", "plain", disable_numparse=True)
        heading = f"{self.rows} of {self.corpus}; recogniser {self.recognizer or 'none'}; 95% intervals"
        if len(self.evaluations) > 1:
            heading += "; p by Wilcoxon's test against the first bundle"
        return f"{heading}\n{table}"

    def write(self, folder: Path, speech: Speech) -> None:
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
        environment.filters |= {"sound": _sound, "picture": _picture}
        template = environment.from_string(Path(__file__).with_name("report.html").read_text("utf-8"))
        table = table_of(self.evaluations)
        page = template.render(report=self, table=table, order=self._worst_first(), speech=speech)
        write_whole(folder / RESULTS, msgspec.json.format(msgspec.json.encode(self)))
        write_whole(folder / PAGE, page.encode())

    def _worst_first(self) -> list[int]:
        """By the first error rate in the table that the first bundle has, and then by its aligned STOI."""
        rows = self.evaluations[0].rows
        rates = [measure for measure in measures_in(rows) if not measure.condition]

        def merit(index: int) -> tuple[float, float]:
            row = rows[index]
            errors, length = next((rate.fraction(row) for rate in rates if rate.is_in(row)), (0, 1))
            stoi = row.scores.get("aligned", {}).get("stoi", 0)
            return -errors / max(length, 1), float(np.nan_to_num(stoi))

        return sorted(range(len(rows)), key=merit)


def compare(bundles: Sequence[str], selections: Sequence[Selection], judges: Judges) -> tuple[Report, Speech]:
    needs_recordings = any(follows_the_recording(Bundle.open(bundle).manifest) for bundle in bundles)
    speech = Speech([], [])
    for selection in selections:
        recorded = selection.recorded if needs_recordings else []
        speech.recorded.extend(recorded or [None] * len(selection.utterances))
    evaluations: list[Evaluation] = []
    for bundle in bundles:
        evaluation, spoken = evaluate(bundle, selections, judges, evaluations[0] if evaluations else None)
        evaluations.append(evaluation)
        speech.spoken.append(spoken)
    example = selections[0].utterances[0]
    report = Report(
        corpus=", ".join(selection.name for selection in selections),
        rows=f"{len(speech.recorded)} {example.mode} {example.split} rows",
        recognizer=judges.listener.name if judges.listener else None,
        evaluations=evaluations,
    )
    return report, speech


def _sound(audio: Audio) -> str:
    content = audio.resampled(metrics.RATE_HZ).encoded("FLAC")
    return f"data:audio/flac;base64,{base64.b64encode(content).decode()}"


def _picture(audio: Audio) -> str:
    log_mel = mel.log_mel(audio.samples).T
    content = io.BytesIO()
    imsave(
        content,
        log_mel,
        log_mel.max() - _LOG_MEL_RANGE,
        cmap="magma",
        format="png",
        origin="lower",
        metadata={"Software": "emg2speech"},
    )
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
