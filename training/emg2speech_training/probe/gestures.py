"""Whether the trials of one gesture fall into one cluster, and lie nearest to their own mean."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import kmedoids
import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.preprocessing import scale

from emg2speech.arrays import Float64, Indices
from emg2speech_training.probe.chance import AgainstChance, shuffles
from emg2speech_training.probe.trials import Trials

_RIDGE = 1e-3  # A flat channel, or two that are bridged, would leave a covariance with no Cholesky factor.

_Guess = Callable[[Indices], Indices]  # From the trials' labels to a guess at each.


@dataclass(frozen=True)
class Clustering:
    """Each figure is the share of trials that get their own label."""

    kind: Literal["texts", "phones"]
    labels: list[str]
    trials: int
    power: AgainstChance  # From their cluster's medoid.
    covariance: AgainstChance
    nearest_mean: AgainstChance  # From the labels' means, by both. It finds what is too faint to form clusters.


def cluster(trials: Trials) -> Clustering:
    names, labels = np.unique(trials.labels, return_inverse=True)
    powers = power_points(trials.covariances)
    covariances = covariance_points(trials.covariances)
    return Clustering(
        kind=trials.kind,
        labels=names.tolist(),
        trials=len(labels),
        power=_against_chance(_by_medoid(powers, len(names)), labels),
        covariance=_against_chance(_by_medoid(covariances, len(names)), labels),
        nearest_mean=_against_chance(_by_nearest_mean(np.log(powers + _RIDGE), covariances), labels),
    )


def power_points(covariances: Float64) -> Float64:
    """Each channel's power, as a multiple of its mean, so that an electrode's gain does not count."""
    powers = np.diagonal(covariances, axis1=1, axis2=2)
    points: Float64 = powers / np.maximum(powers.mean(axis=0), 1e-12 * powers.max())
    return points


def covariance_points(covariances: Float64) -> Float64:
    """Points whose plain distances are the log-Cholesky distances between the z-scored trials' covariances."""
    powers = np.diagonal(covariances, axis1=1, axis2=2)
    deviations = np.sqrt(np.maximum(powers, 1e-12 * powers.max()))
    correlations = covariances / deviations[:, :, None] / deviations[:, None, :]
    channels = covariances.shape[1]
    factors = np.linalg.cholesky(correlations + _RIDGE * np.eye(channels))
    rows, columns = np.tril_indices(channels, -1)
    return np.hstack([np.log(np.diagonal(factors, axis1=1, axis2=2)), factors[:, rows, columns]])


def _by_medoid(points: Float64, clusters: int) -> _Guess:
    """Every medoid gets its own label, so chance is somewhat more than one in the number of labels."""
    found = kmedoids.pam(squareform(pdist(points)), clusters)
    medoids = found.medoids[found.labels]
    return lambda labels: labels[medoids]


def _by_nearest_mean(*parts: Float64) -> _Guess:
    """Each trial is left out of its own label's mean."""
    points = scale(np.hstack(parts))

    def guess(labels: Indices) -> Indices:
        is_own = labels[:, None] == np.arange(labels.max() + 1)
        counts = is_own.sum(axis=0)
        means = is_own.T @ points / counts[:, None]
        distances = cdist(points, means) * np.where(is_own, counts / (counts - 1), 1)
        nearest: Indices = distances.argmin(axis=1)
        return nearest

    return guess


def _against_chance(guess: _Guess, labels: Indices) -> AgainstChance:
    def share_right(labels: Indices) -> float:
        return float(np.mean(guess(labels) == labels))

    shuffled = np.array([share_right(labels[order]) for order in shuffles(len(labels))])
    return AgainstChance.of(share_right(labels), shuffled)
