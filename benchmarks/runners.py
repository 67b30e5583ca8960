"""Turns a case into the function that is timed, as each variant would run it."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch.utils._pytree import tree_leaves

from benchmarks.cases import CASES, RIVALS, sizes_of
from benchmarks.rivals.compiled import CPU_OPTIONS
from vqafast.devices import Hardware, choose_hardware
from vqafast.nn import use_reference
from vqafast.ops.trials import Draw, cotangent
from vqafast.training.step import TrainingStep

# On a GPU, enough that the inputs of a loss do not stay in L2.
INPUT_SETS = {"cpu": 3, "cuda": 6}
OPTIMIZERS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "adamax": torch.optim.Adamax}


def hardware_of(variant):
    hardware = choose_hardware()
    return Hardware(hardware.device, "fp32") if variant == "published" else hardware


def build(name, suffix, variant, hardware):
    torch.manual_seed(0)
    sizes = sizes_of(name, suffix)
    case = CASES[name](RIVALS.get(variant), Draw(sizes, hardware.dtype, hardware.device))
    use_reference(case.module.to(hardware.device), variant in RIVALS)
    seeds = range(1, 1 + INPUT_SETS[hardware.device.type])
    return case, [case.inputs(Draw(sizes, hardware.dtype, hardware.device, seed)) for seed in seeds]


class Runner(NamedTuple):
    """Each call takes the next input set."""

    timed: Callable
    uncaptured: Callable
    traffic: int
    """The bytes that any implementation must read and write."""


def runner(name, suffix, variant):
    hardware = hardware_of(variant)
    on_gpu, is_step = hardware.device.type == "cuda", name.startswith("step")
    case, input_sets = build(name, suffix, variant, hardware)
    if variant == "compiled":
        torch.compiler.reset()
        case.compute = torch.compile(
            case.compute, dynamic=False, options=None if on_gpu else CPU_OPTIONS
        )
    run = training_step(case, variant, hardware) if is_step else one_pass(case, hardware)
    calls = [partial(run, **inputs) for inputs in input_sets]
    moved = tree_leaves([input_sets[0], list(case.module.buffers()), calls[0]()])
    parameters = sum(parameter.nbytes for parameter in case.module.parameters())
    # A step reads and writes each parameter and its two moments.
    traffic = sum(x.nbytes for x in moved if torch.is_tensor(x)) + parameters * (
        6 if is_step else 1
    )
    graphs = [captured(call) for call in calls] if on_gpu and variant != "published" else calls
    return Runner(in_rotation(graphs), in_rotation(calls), traffic)


def in_rotation(calls):
    turns = itertools.cycle(calls)
    return lambda: next(turns)()


def one_pass(case, hardware):
    """Forward, and backward too if the case trains."""
    parameters = [parameter for parameter in case.module.parameters() if parameter.requires_grad]
    upstream = []

    def run(**inputs):
        leaves = [inputs[name].requires_grad_() for name in case.differentiable]
        with hardware.autocast(), torch.set_grad_enabled(case.trains):
            output = case.compute(**inputs)
        if not case.trains:
            return [output]
        if not upstream:
            upstream.append(cotangent(output))
        return [output, *torch.autograd.grad(output, leaves + parameters, upstream)]

    return run


def training_step(case, variant, hardware):
    if variant == "vqafast":
        return TrainingStep(case.module, hardware)
    recipe, parameters = case.module.recipe, list(case.module.parameters())
    unclipped = set(case.module.unclipped_parameters())
    clipped = [parameter for parameter in parameters if parameter not in unclipped]
    fast = {"capturable": hardware.device.type == "cuda"} if variant == "compiled" else {}
    if fast and recipe.optimizer != "adamax":
        fast["fused"] = True
    optimizer = OPTIMIZERS[recipe.optimizer](
        parameters, recipe.learning_rate, weight_decay=recipe.weight_decay, **fast
    )
    # Adamax has no fused form, so the compiler makes one.
    update = torch.compile(optimizer.step) if fast and "fused" not in fast else optimizer.step

    def run(**inputs):
        with hardware.autocast():
            loss = case.compute(**inputs)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(clipped, recipe.gradient_clip, foreach=bool(fast) or None)
        update()
        optimizer.zero_grad()

    return run


def captured(call):
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        call()
    with torch.cuda.graph(graph, stream=stream):
        call()
    # The graph holds only addresses, so `call` must keep the tensors alive.
    return lambda _alive=call: graph.replay()
