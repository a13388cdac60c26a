"""Fitting what follows the autoencoder: the Gaussians, and how each signal behaves in each view."""

from statistics import NormalDist

import numpy as np

from gridqa.domain.arrays import Floats, Ints, Mask
from gridqa.grid.detector import VIEWS, Detector, Inputs
from gridqa.grid.gaussian import Gaussian
from gridqa.grid.signals import Signals

MAX_GROUP = 256


def calibrate(detector: Detector, inputs: Inputs, learning: Mask, normal: Mask, *, has_events: bool) -> None:
    """Fit the Gaussians on the snapshots `learning`, and the rest on `normal`, whose far tails may hold events."""
    signals, residuals = detector.signals, detector.residuals(inputs.scaled, inputs.calendar)
    order = _related_order(signals, residuals[learning].clip(-8, 8))
    peers = [order[signals.feature[order] == feature] for feature in np.unique(signals.feature)]
    for view in VIEWS:
        tamed = (inputs.scaled if view.startswith("plain") else residuals)[learning].clip(-8, 8)
        sets = peers if view.endswith("peers") else [order]
        groups = [group for whole in sets for group in np.array_split(whole, -(-len(whole) // MAX_GROUP))]
        detector.groups[view] = [(group, Gaussian.fitted(tamed[:, group])) for group in groups]

    z_scores = detector.z_scores(inputs)
    present = np.isfinite(inputs.raw) & normal[:, None]
    for view, z in z_scores.items():
        now, before = z.clip(-4, 4) * present, np.nan_to_num(inputs.before(z.clip(-4, 4)))
        memory = (now * before).sum(0) / np.maximum((now**2).sum(0), 1e-9)
        detector.usual[f"{view}_memory"] = memory.clip(0, 0.98)
    for name, flat in zip(("repeat", "zero"), inputs.flat(), strict=True):
        detector.usual[f"{name}_surprise"] = np.log((present.sum(0) + 1) / ((flat & present).sum(0) + 1))

    # Some signals stray far more often than a Gaussian would. Scaling by a high quantile gives all the same say.
    for view, size in detector.deviations(inputs, z_scores):
        size = np.where(present | ~present.any(0), size, np.nan)[normal]
        tail = np.maximum(_tail(size, 0.1 if has_events else 0.002), 1 if view == "flat" else 0.8)
        if not has_events:
            # A feature's nodes together have enough values to look much further out than one node does.
            for members in peers:
                tail[members] *= max(_tail((size[:, members] / tail[members]).reshape(-1, 1), 2e-5)[0], 1)
        detector.usual[f"{view}_tail"] = tail


def _tail(size: Floats, share: float) -> Floats:
    """For each column, the size that this share exceeds, over that of a standard Gaussian."""
    share = min(max(share, 8 / len(size)), 0.1)
    return np.nanquantile(size, 1 - share, axis=0) / NormalDist().inv_cdf(1 - share / 2)


def _related_order(signals: Signals, residuals: Floats) -> Ints:
    """The signals, node by node, with related nodes close together, so that cutting them into groups loses little."""
    nodes, starts, node = np.unique(signals.node, return_index=True, return_inverse=True)
    if len(signals) <= MAX_GROUP or len(nodes) < 3:
        return np.arange(len(signals))
    from scipy.cluster.hierarchy import leaves_list, linkage

    traces = np.add.reduceat(np.nan_to_num(residuals[:: -(-len(residuals) // 500)]), starts, 1).T
    traces /= np.linalg.norm(traces, axis=1, keepdims=True) + 1e-9
    rank = np.argsort(leaves_list(linkage(traces, "ward")))
    return np.argsort(rank[node], kind="stable")
