"""How much of our speed comes from sharing prefixes and images between questions."""

import statistics
from functools import partial

import pytest
import torch

from benchmarks.measures import take_turns
from benchmarks.runners import build, hardware_of, in_rotation, one_pass, training_step
from vqafast.ops.gru.tree import unshared_tree


def without_sharing(batch):
    return batch._replace(
        features=batch.features[batch.image_index],
        image_index=torch.arange(len(batch.tokens), device=batch.tokens.device),
        tree=unshared_tree(batch.tokens),
    )


@pytest.mark.parametrize("name", ["step_dcce", "step_mscd", "evaluate"])
def test_sharing(record, name):
    hardware = hardware_of("vqafast")
    case, input_sets = build(name, "", "vqafast", hardware)
    run = (
        one_pass(case, hardware) if name == "evaluate" else training_step(case, "vqafast", hardware)
    )
    apart = [inputs | {"batch": without_sharing(inputs["batch"])} for inputs in input_sets]
    durations = take_turns(
        {
            way: in_rotation([partial(run, **inputs) for inputs in sets])
            for way, sets in {"shared": input_sets, "apart": apart}.items()
        }
    )
    unshared = statistics.median(durations["apart"])
    record(f"sharing_{name}", "vqafast", durations["shared"], unshared_seconds=unshared)
