"""Dynamic time warping for a padded batch, on whatever device holds the costs."""

import torch
from torch import Tensor
from torch.nn import functional


@torch.no_grad()
def warp(costs: Tensor, target_lengths: Tensor, source_lengths: Tensor) -> Tensor:
    """For each target frame, the first source frame that the cheapest path pairs with it.

    costs: (batch, targets, sources). The path runs from corner to corner, by steps down, right or diagonally.
    Returns (batch, targets), which is meaningless past a row's length.
    """
    costs = costs.double()
    walked = costs.cumsum(2)
    total = torch.full_like(costs[:, 0], torch.inf)
    entries = []
    diagonals = []
    # A path enters a row from above and then only moves right, so each row is one running minimum.
    for row in range(costs.shape[1]):
        diagonal = functional.pad(total[:, :-1], (1, 0), value=torch.inf if row else 0)
        diagonals.append(diagonal <= total)
        cheapest, entry = (torch.minimum(diagonal, total) + costs[:, row] - walked[:, row]).cummin(1)
        total = cheapest + walked[:, row]
        entries.append(entry)
    column = source_lengths[:, None] - 1
    path = []
    for row in reversed(range(costs.shape[1])):
        entry = entries[row].gather(1, column)
        path.append(entry)
        above = (entry - diagonals[row].gather(1, entry).long()).clamp(min=0)
        column = above.where(row < target_lengths[:, None], column)
    return torch.cat(path[::-1], dim=1)
