"""The optimizer's step on the row programs of csrc/programs/optimizer_*.h: seven launches.

The model multiplies by working copies, which are already normalised and in the products' dtype.
Their gradients come here as they are, so no float32 gradient of a matrix is ever stored.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from vqafast.ops import native
from vqafast.ops.operators import define
from vqafast.ops.optimizer.interface import FIRST_LOSS_SCALE, RULES, Matrix, Role, Settings, State

# Parameters are cut into rows of this many numbers, which stay in cache from pass to pass.
_ROW_WIDTH = 4096
# The place of `steps` in a SlotState.
_STEPS = 1


class _Tables(NamedTuple):
    """The fields of OptimizerState."""

    slots: Tensor
    slot_states: Tensor
    slot_of_row: Tensor
    row_sums: Tensor
    totals: Tensor


class _Numbers(NamedTuple):
    learning_rate: float
    rule: float
    weight_decay: float
    gradient_clip: float
    scales_loss: float
    growth_interval: float
    whole_rows: float


def _update(tables: list[Tensor], gradients: list[Tensor | None], numbers: list[float]) -> None:
    state, settings = _Tables(*tables), _Numbers(*numbers)
    parameters, rows = len(state.slots), len(state.slot_of_row)
    shared = {
        **state._asdict(),
        **settings._asdict(),
        "parameters": parameters,
        "stepping": bool(gradients),
    }

    def launch(program: str, count: int, width: int = 0, **more: object) -> None:
        native.launch(program, state.slots.device, count, width, None, **shared, **more)

    addresses = [0 if gradient is None else gradient.data_ptr() for gradient in gradients]
    for first in range(0, len(addresses), native.MOST_ADDRESSES):
        some = addresses[first : first + native.MOST_ADDRESSES]
        launch("NoteGradients", len(some), gradients=some, first_slot=first)
    # These programs take no scratch; the width only tells the CPU that threads will pay.
    width = 64
    if gradients:
        launch("RowGradientSums", rows, width)
        launch("SlotGradientSums", parameters)
        launch("ClipFactor", 1)
    launch("UpdateRows", rows, width)
    launch("FinishSlots", parameters)
    if settings.whole_rows:
        launch("NormaliseWholes", int(settings.whole_rows), width)


_update_operator = define(
    "optimizer_step",
    "(Tensor(a!)[] tables, Tensor?[] gradients, float[] numbers) -> ()",
    _update,
    lambda *_: None,
)


def serves(parameters: Sequence[Tensor]) -> bool:
    return all(
        parameter.dtype == torch.float32
        and parameter.is_contiguous()
        and parameter.device == parameters[0].device
        and native.serves(parameter)
        for parameter in parameters
    )


class FusedOptimizer:
    def __init__(
        self, parameters: Sequence[Tensor], matrices: Sequence[Matrix], settings: Settings
    ) -> None:
        self.settings = settings
        self.working: Sequence[Tensor | None] = [
            _working_copy(matrix, settings.dtype) for matrix in matrices
        ]
        copies = dict(zip((matrix.parameter for matrix in matrices), self.working, strict=True))
        known = {matrix.parameter: matrix for matrix in matrices} | {
            matrix.gain: Matrix(matrix.gain, Role.GAIN)
            for matrix in matrices
            if matrix.gain is not None
        }
        self._slots = sorted((known.get(p, Matrix(p)) for p in parameters), key=lambda m: m.role)
        self._copies = [copies.get(slot.parameter) for slot in self._slots]
        self.leaves: Sequence[Tensor] = [
            slot.parameter if copy is None else copy
            for slot, copy in zip(self._slots, self._copies, strict=True)
        ]
        self._replaced = [parameter for parameter, copy in copies.items() if copy is not None]
        # The table holds bare addresses, so their memory is held here.
        self._memory = [parameter.detach() for parameter in parameters]
        self._moments = [s.parameter.new_zeros(2, *s.parameter.shape) for s in self._slots]
        self._tables, self._whole_rows = self._build_tables(parameters[0].device)
        place_of = {slot.parameter: place for place, slot in enumerate(self._slots)}
        self._gains = [
            (place_of[slot.gain], place, self._tables.slot_states[place])
            for place, slot in enumerate(self._slots)
            if slot.role == Role.WHOLE_DIRECTION and slot.gain is not None
        ]
        self._loss_scale = self._tables.totals[0]
        self._places = [place_of[parameter] for parameter in parameters]
        self.gradients: Sequence[Tensor | None] = []
        self.refresh()

    def state(self) -> State:
        return State(
            [self._moments[place] for place in self._places],
            self._tables.slot_states[self._places, _STEPS],
            self._tables.totals[:2],
        )

    def load_state(self, state: State) -> None:
        for place, moments in zip(self._places, state.moments, strict=True):
            self._moments[place].copy_(moments)
        self._tables.slot_states[self._places, _STEPS] = state.steps.to(self._loss_scale.device)
        self._tables.totals[:2] = state.loss_scale

    def refresh(self) -> None:
        self._launch([], 0.0)

    def backward(self, loss: Tensor) -> None:
        upstream = self._loss_scale.to(loss.dtype) if self._scales_loss else None
        found = torch.autograd.grad(
            loss, [*self.leaves, *self._replaced], upstream, allow_unused=True
        )
        gradients: list[Tensor | None] = [None if x is None else x.contiguous() for x in found]
        stray = gradients[len(self.leaves) :] + [gradients[gain] for gain, _, _ in self._gains]
        if any(gradient is not None for gradient in stray):
            raise RuntimeError("a layer's matrix is also used outside its layer; train unfused")
        self.gradients = gradients[: len(self.leaves)]

    def step(self, learning_rate: float) -> None:
        gradients, self.gradients = list(self.gradients), []
        for gain, direction, state in self._gains:
            # SlotGradientSums leaves the gain's gradient first in its direction's state.
            gradients[gain] = None if gradients[direction] is None else state
        self._launch(gradients, learning_rate)

    @property
    def _scales_loss(self) -> bool:
        return self.settings.dtype == torch.float16

    def _launch(self, gradients: list[Tensor | None], learning_rate: float) -> None:
        settings = self.settings
        numbers = _Numbers(
            learning_rate,
            RULES.index(settings.rule),
            settings.weight_decay,
            settings.gradient_clip,
            self._scales_loss,
            settings.growth_interval,
            self._whole_rows,
        )
        _update_operator(list(self._tables), gradients, [float(number) for number in numbers])

    def _build_tables(self, device: torch.device) -> tuple[_Tables, int]:
        """The tables, and how many of the first rows are of whole directions."""
        widths = [
            slot.parameter.shape[1] if slot.role == Role.ROW_DIRECTIONS else _ROW_WIDTH
            for slot in self._slots
        ]
        sizes = [slot.parameter.numel() for slot in self._slots]
        rows = [-(-size // width) for size, width in zip(sizes, widths, strict=True)]
        first_rows = [0, *accumulate(rows)]
        fields = [
            [
                0,
                slot.parameter.data_ptr(),
                0 if copy is None else copy.data_ptr(),
                *(moment.data_ptr() for moment in self._moments[place]),
                native.DTYPE_CODES[self.leaves[place].dtype],
                slot.role,
                slot.parameter not in self.settings.unclipped,
                0 if slot.gain is None else slot.gain.data_ptr(),
                *(values[place] for values in (sizes, widths, first_rows, rows)),
            ]
            for place, (slot, copy) in enumerate(zip(self._slots, self._copies, strict=True))
        ]
        tables = _Tables(
            torch.tensor(fields),
            torch.zeros(len(fields), native.RECORD_FLOATS, dtype=torch.float32),
            torch.repeat_interleave(torch.tensor(rows)),
            torch.zeros(3, first_rows[-1], dtype=torch.float32),
            torch.tensor([FIRST_LOSS_SCALE if self._scales_loss else 1, 0, 0, 0, 0]).float(),
        )
        wholes = sum(slot.role == Role.WHOLE_DIRECTION for slot in self._slots)
        return _Tables(*(table.to(device) for table in tables)), first_rows[wholes]


def _working_copy(matrix: Matrix, dtype: torch.dtype) -> Tensor | None:
    if matrix.role == Role.PLAIN and dtype == matrix.parameter.dtype:
        return None
    return torch.empty_like(matrix.parameter, dtype=dtype, requires_grad=True)
