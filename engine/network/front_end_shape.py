"""The sizes of a front end, derived from its channels and from a budget of training cases."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from engine.limits import FrontEndKind
from engine.network.conv import KERNEL_LENGTH, POOL_COUNT
from engine.network.lstm import GATE_COUNT

STAGE_WIDTHS: Final = (4, 8, 16, 32)
DENSE_WIDTHS: Final = (16, 32, 64, 128)


class FrontEndShape(NamedTuple):
    """The widths of the stages. That of an absent stage is 0."""

    filter_count: int
    cell_count: int

    @property
    def output_count(self) -> int:
        """The number of values that the first dense layer receives."""
        return self.filter_count * POOL_COUNT + self.cell_count


def derive_front_end_shape(kind: FrontEndKind, channel_count: int, row_count: int) -> FrontEndShape:
    """Return the stages of `kind` for a window of `channel_count` and `row_count` training cases.

    The filters number half of the values under the kernel. The LSTM has at most one weight for
    each case.

    >>> derive_front_end_shape("hybrid", channel_count=5, row_count=5000)
    FrontEndShape(filter_count=16, cell_count=16)
    """
    filter_count = 0
    if kind != "lstm":
        filter_count = _round_down(KERNEL_LENGTH * channel_count // 2, STAGE_WIDTHS)
    if kind == "conv":
        return FrontEndShape(filter_count, 0)
    fan_in = filter_count or channel_count
    affordable = [n for n in STAGE_WIDTHS if GATE_COUNT * n * (n + fan_in + 1) <= row_count]
    return FrontEndShape(filter_count, max(affordable, default=STAGE_WIDTHS[0]))


def derive_dense_width(kind: FrontEndKind, channel_counts: Sequence[int], row_count: int) -> int:
    """Return the width of the dense layer after a front end of `kind`.

    It has at most one weight from the front end for each of `row_count` training cases. An input
    can appear at any time, so that holds for all of `channel_counts`. It is no wider than the front
    end's output at the first of them.

    >>> derive_dense_width("conv", range(2, 99, 3), row_count=5000)
    32
    """
    outputs = [derive_front_end_shape(kind, n, row_count).output_count for n in channel_counts]
    return _round_down(min(row_count // (max(outputs) + 1), outputs[0]), DENSE_WIDTHS)


def _round_down(limit: int, widths: tuple[int, ...]) -> int:
    return max((width for width in widths if width <= limit), default=widths[0])
