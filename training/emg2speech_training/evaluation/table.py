"""Evaluations side by side, as cells of text."""

import math
from collections.abc import Sequence

from emg2speech_training.evaluation.evaluate import Evaluation
from emg2speech_training.evaluation.intervals import Estimate
from emg2speech_training.evaluation.measures import Measure, measures_in

_LEAST_P = 0.001


def table_of(evaluations: Sequence[Evaluation]) -> list[list[str]]:
    """A column for each bundle, under a heading row."""
    rows = [row for evaluation in evaluations for row in evaluation.rows]
    lines = [["", *(evaluation.bundle for evaluation in evaluations)]]
    for measure in measures_in(rows):
        lines += _measure_lines(measure, evaluations)
    if any(row.looped for row in rows):
        looped = [sum(row.looped for row in evaluation.rows) for evaluation in evaluations]
        lines.append(["Rows where the recogniser looped (capped at 100%)", *map(str, looped)])
    if any(evaluation.language for evaluation in evaluations):
        lines.append(["Language model", *map(_language, evaluations)])
    lines.append(["Parameters (millions)", *map(_parameters, evaluations)])
    lines.append(["GFLOP a second of speech", *map(_operations, evaluations)])
    lines.append(["Real-time factor", *map(_speed, evaluations)])
    return lines


def _measure_lines(measure: Measure, evaluations: Sequence[Evaluation]) -> list[list[str]]:
    """The pooled figure, and then each corpus's."""
    pooled = [_shown(measure, measure.figure(each)) + _p_value(measure, each) for each in evaluations]
    corpora = evaluations[0].corpora
    if len(corpora) == 1:
        return [[measure.label, *pooled]]
    lines = [[f"{measure.label}, pooled", *pooled]]
    for name in corpora:
        figures = [measure.figure(each.corpora[name]) for each in evaluations]
        if any(figures) and not measure.is_baseline:
            lines.append([f"- {name}", *(_shown(measure, figure) for figure in figures)])
    return lines


def _shown(measure: Measure, figure: Estimate | None) -> str:
    if not figure or math.isnan(figure.mean):
        return "no value"
    numbers = (figure.mean, figure.low, figure.high)
    if measure.condition:
        digits = 3 if measure.name == "stoi" else 2
        texts = [f"{number:.{digits}f}" for number in numbers]
    else:
        texts = [f"{100 * number:.1f}" for number in numbers]
    return "{} ({} to {})".format(*texts)


def _p_value(measure: Measure, evaluation: Evaluation) -> str:
    value = evaluation.p_values.get(measure.key, math.nan)
    if math.isnan(value):
        return ""
    return f", p < {_LEAST_P}" if value < _LEAST_P else f", p = {value:.3f}"


def _language(evaluation: Evaluation) -> str:
    fit = evaluation.language
    return f"{fit.vocabulary:,} words, perplexity {fit.perplexity:.1f}, {fit.unknown_share:.1%} unknown" if fit else ""


def _parameters(evaluation: Evaluation) -> str:
    return " + ".join(f"{count / 1e6:.2f}" for count in evaluation.parameters.values())


def _operations(evaluation: Evaluation) -> str:
    return " + ".join(f"{count:.2f}" for count in evaluation.gigaflops_per_second.values())


def _speed(evaluation: Evaluation) -> str:
    return f"{evaluation.real_time_factor:.3f} on {evaluation.engine}"
