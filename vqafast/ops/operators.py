"""Turns launches of row programs into PyTorch operators that autograd and torch.compile accept.

An op's inputs are a NamedTuple of optional tensors and its settings a NamedTuple of numbers. They
cross the dispatcher as two lists, so that an op's arguments are spelled out once.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from vqafast.ops import native
from vqafast.ops.native import Launch

Inputs = TypeVar("Inputs", bound=tuple[Tensor | None, ...])
Settings = TypeVar("Settings", bound=tuple[float, ...])
Gradients = dict[str, Tensor | None]

_ORDINARY = frozenset((Tensor, torch.nn.Parameter, type(None)))
_ROW_MAJOR = torch.contiguous_format
_library = torch.library.Library("vqafast", "FRAGMENT")


def define(name: str, schema: str, real: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    """Registers `vqafast::name`; `fake` gives the outputs' shapes without computing them.

    Its first argument is a list of tensors. Only a traced call goes through the dispatcher, whose
    round trip into C++ and back takes longer than a small op's arithmetic.
    """
    _library.define(name + schema)
    _library.impl(name, real, "CompositeExplicitAutograd")
    torch.library.register_fake(f"vqafast::{name}", fake, lib=_library)
    operator = getattr(torch.ops.vqafast, name).default
    return lambda tensors, *more: (real if is_eager(tensors) else operator)(tensors, *more)


def is_eager(tensors: Iterable[Tensor | None]) -> bool:
    """Whether these are ordinary tensors, and nothing is recording or transforming operators."""
    return (
        not torch.compiler.is_compiling()
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._is_tracing()
        and _ORDINARY.issuperset(map(type, tensors))
    )


def _define_launching(
    name: str,
    more_schema: str,
    types: tuple[Callable[..., Inputs], Callable[..., Settings]],
    compute: Callable[..., list[Tensor]],
) -> Any:
    def launching(launch: Launch) -> Callable[..., list[Tensor]]:
        return lambda tensors, numbers, *more: compute(
            launch, types[0](*tensors), types[1](*numbers), *more
        )

    schema = f"(Tensor?[] tensors, float[] settings{more_schema}) -> Tensor[]"
    # With its launches left out, the same code is the operator's fake.
    return define(name, schema, launching(native.launch), launching(lambda *_, **__: None))


def empty_floats(like: Tensor, *shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device=like.device)


def wants_gradient(tensors: Iterable[Tensor | None]) -> bool:
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)


def differentiable_gradients(
    reference: Callable[..., Sequence[Tensor]],
    tensors: Sequence[Any],
    wanted: Sequence[bool],
    upstream: Sequence[Tensor],
) -> list[Tensor | None]:
    """A backward pass under `create_graph`. Kernels have no second derivative; references do."""
    # Aliases keep apart two inputs of which one was computed from the other.
    inputs = [t.view_as(t) if needed else t for t, needed in zip(tensors, wanted, strict=True)]
    leaves = [t for t, needed in zip(inputs, wanted, strict=True) if needed]
    found = iter(
        torch.autograd.grad(
            reference(*inputs), leaves, upstream, create_graph=True, allow_unused=True
        )
    )
    return [next(found) if needed else None for needed in wanted]


def fused_read_out(
    name: str,
    types: tuple[Callable[..., Inputs], Callable[..., Settings]],
    forward: Callable[[Launch, Inputs, Settings], list[Tensor]],
) -> Callable[[Inputs, Settings], Tensor]:
    operator = _define_launching(name, "", types, forward)
    return lambda inputs, settings: operator(
        native.readable(inputs), [float(number) for number in settings]
    )[0]


def fused_function(
    name: str,
    types: tuple[Callable[..., Inputs], Callable[..., Settings]],
    forward: Callable[[Launch, Inputs, Settings], list[Tensor]],
    backward: Callable[[Launch, Inputs, Settings, list[Tensor], Tensor, Gradients], None],
    reference: Callable[[Inputs, Settings], list[Tensor]],
    has_terms: bool = False,
) -> Callable[[Inputs, Settings], list[Tensor]]:
    """The fused form of `reference`: one differentiable result, then any vector of detached terms.

    `forward` returns the result, a vector of terms if it has them, and whatever `backward` needs.
    `backward` fills the gradients that it is handed, named `grad_<input>` and None if unwanted.
    """
    outputs = 2 if has_terms else 1

    def gradients_of(
        launch: Launch,
        inputs: Any,
        settings: Settings,
        saved: list[Tensor],
        grad: Tensor,
        wanted: Sequence[bool],
    ) -> list[Tensor]:
        gradients = {
            f"grad_{field}": torch.empty_like(tensor, memory_format=_ROW_MAJOR) if needed else None
            for field, tensor, needed in zip(inputs._fields, inputs, wanted, strict=True)
        }
        backward(launch, inputs, settings, saved, grad, gradients)
        return [gradient for gradient in gradients.values() if gradient is not None]

    forward_operator = _define_launching(f"{name}_forward", "", types, forward)
    backward_operator = _define_launching(
        f"{name}_backward", ", Tensor[] saved, Tensor grad, bool[] wanted", types, gradients_of
    )

    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, numbers: list[float], *tensors: Any) -> tuple[Tensor, ...]:
            results = forward_operator(list(tensors), numbers)
            ctx.numbers = numbers
            ctx.save_for_backward(*tensors, *results[outputs:])
            ctx.mark_non_differentiable(*results[1:outputs])
            ctx.set_materialize_grads(False)
            return tuple(results[:outputs])

        @staticmethod
        def backward(ctx: Any, grad: Tensor | None, *_: object) -> tuple[Tensor | None, ...]:
            wanted = list(ctx.needs_input_grad[1:])
            if grad is None:
                return (None,) * (1 + len(wanted))
            kept = list(ctx.saved_tensors)
            tensors, saved = kept[: len(wanted)], kept[len(wanted) :]
            if torch.is_grad_enabled():
                settings = types[1](*ctx.numbers)
                return None, *differentiable_gradients(
                    lambda *given: reference(types[0](*given), settings)[:1],
                    tensors,
                    wanted,
                    [grad],
                )
            gradients = iter(backward_operator(tensors, ctx.numbers, saved, grad, wanted))
            return None, *[next(gradients) if needed else None for needed in wanted]

    def fused(inputs: Inputs, settings: Settings) -> list[Tensor]:
        tensors = native.readable(inputs)
        return list(Fused.apply([float(number) for number in settings], *tensors))

    return fused
