"""What is timed. Each case is built from a rival's ops, or from None for ours."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch

from benchmarks import workloads
from benchmarks.rivals import compiled, methods, published
from vqafast import functional, nn
from vqafast.methods.dcce import DCCE, DCCERecipe
from vqafast.methods.mscd import MSCD, MSCDRecipe

RIVALS = {"published": published, "compiled": compiled}
VARIANTS = (*RIVALS, "vqafast")


@dataclass
class Case:
    module: torch.nn.Module
    compute: Callable
    """Takes an input set as keywords, and returns one tensor."""
    inputs: Callable
    """Takes a Draw, and returns an input set."""
    differentiable: tuple[str, ...] = ()
    trains: bool = True


def dcce_inputs(draw):
    return {
        "vqa_logits": draw.logits(),
        "question_logits": draw.logits(),
        "question_type": draw.ids(draw.sizes.types, draw.sizes.batch),
        "gate": draw.activation(draw.sizes.batch),
    }


def dcce_loss(ops, draw):
    module = nn.DCCELoss(draw.table())

    def inputs(draw):
        target = draw.ids(draw.sizes.answers, draw.sizes.batch)
        return dcce_inputs(draw) | {"target": target, "question_head_logits": draw.logits()}

    compute = partial(ops.dcce_loss, module) if ops else lambda **x: module(**x).total
    return Case(
        module, compute, inputs, ("vqa_logits", "question_logits", "question_head_logits", "gate")
    )


def dcce_scores(ops, draw):
    module = nn.DCCELoss(draw.table())
    return Case(
        module,
        partial(ops.dcce_scores, module) if ops else module.scores,
        dcce_inputs,
        trains=False,
    )


def margin_inputs(ops, draw):
    """The rivals get their dense target ready made."""
    cosine, (ids, scores) = draw.cosines(), draw.sparse_target()
    dense = torch.zeros(cosine.shape, device=draw.device).scatter_add(1, ids, scores)
    return {
        "cosine": cosine,
        "target": dense if ops else (ids, scores),
        "question_type": draw.ids(draw.sizes.types, draw.sizes.batch),
        "euclid_logits": draw.logits(),
    }


def with_learned_margins(module_type, draw, **options):
    module = module_type(draw.table(), draw.table() == 0, **options)
    module.set_epoch(29, 30)
    return module


def margin_softmax_loss(ops, draw):
    module = with_learned_margins(nn.MarginSoftmaxLoss, draw)
    compute = partial(ops.margin_softmax_loss, module) if ops else module
    return Case(module, compute, partial(margin_inputs, ops), ("cosine", "euclid_logits"))


def spherical_loss(ops, draw):
    module = with_learned_margins(nn.MSCDLoss, draw, euclid_weight=0)
    return Case(
        module,
        partial(ops.spherical_loss, module) if ops else lambda **x: module(**x).total,
        lambda draw: margin_inputs(ops, draw) | {"prior_cosine": draw.cosines()},
        ("cosine", "prior_cosine", "euclid_logits"),
    )


def logits_named(*names):
    return lambda draw: {name: draw.logits() for name in names}


def vmf_contrastive_loss(ops, _):
    module, names = nn.VMFContrastiveLoss(), ("anchor", "positive", "negative")
    return Case(module, ops.vmf_contrastive_loss if ops else module, logits_named(*names), names)


def symmetric_kl_loss(ops, _):
    module, names = nn.SymmetricKLLoss(), ("logits", "prior_logits")
    return Case(module, ops.symmetric_kl_loss if ops else module, logits_named(*names), names)


def mscd_scores(ops, _):
    inputs = logits_named("cosine", "euclid_logits")
    return Case(torch.nn.Module(), (ops or functional).mscd_scores, inputs, trains=False)


def row_cross_entropy(ops, _):
    def inputs(draw):
        given = margin_inputs(ops, draw)
        return {"logits": given["euclid_logits"], "target": given["target"]}

    return Case(torch.nn.Module(), (ops or functional).row_cross_entropy, inputs, ("logits",))


def weight_norm(_, draw):
    module = nn.WeightNormLinear(2 * draw.sizes.hidden, draw.sizes.answers)
    module.bias.requires_grad_(False)
    return Case(module, lambda: module.weight, lambda _: {})


def dropout(ops, _):
    module = nn.Dropout(0.5)

    def compute(x):
        return ops.dropout(x, module.chance) if ops and module.training else module(x)

    return Case(
        module,
        compute,
        lambda draw: {"x": draw.activation(draw.sizes.batch, 2 * draw.sizes.hidden)},
        ("x",),
    )


def region_attention(ops, draw):
    sizes = draw.sizes
    module = nn.RegionAttention(sizes.feature_width, sizes.hidden, sizes.hidden)

    def inputs(draw):
        return {
            "features": workloads.features(draw, sizes.batch),
            "question": draw.activation(sizes.batch, sizes.hidden),
        }

    compute = partial(ops.region_attention, module) if ops else lambda **x: module(**x)[0]
    return Case(module, compute, inputs, ("question",))


def question_gru(ops, draw):
    embedding = torch.nn.Embedding(workloads.WORDS + 1, 300, padding_idx=workloads.WORDS)
    gru = nn.QuestionGRU(300, draw.sizes.hidden)

    def inputs(draw):
        tokens = workloads.tokens(draw)
        return {"tokens": tokens.to(draw.device), "tree": workloads.tree(draw, tokens)}

    def compute(tokens, tree):
        return ops.question_gru(gru, embedding(tokens)) if ops else gru(tokens, embedding, tree)

    return Case(torch.nn.ModuleList([embedding, gru]), compute, inputs)


def model_in_last_epoch(method, recipe, draw):
    sizes = draw.sizes
    # A real rate would memorise the few input sets, and then time the arithmetic of subnormals.
    model = method(
        recipe(hidden=sizes.hidden, learning_rate=1e-7),
        workloads.vocabulary(sizes),
        sizes.feature_width,
    ).to(draw.device)
    many = type(draw)(replace(sizes, batch=200_000), draw.dtype, draw.device)
    labels = workloads.labels(many)
    # A few answers a type, so that the tables are as peaked as real ones.
    question_type = labels.answers[:, 0] // 8 % sizes.types
    model.fit_tables(
        labels._replace(answers=labels.answers % (8 * sizes.types) % sizes.answers), question_type
    )
    model.start_epoch(model.recipe.epochs - 1 if method is MSCD else 0)
    return model


def step(method, recipe, rival_loss, ops, draw):
    model = model_in_last_epoch(method, recipe, draw)

    def inputs(draw):
        return {"batch": workloads.batch(draw), "labels": workloads.labels(draw)}

    def compute(batch, labels):
        if ops:
            return rival_loss(ops, model, batch.features, batch.tokens, batch.question_type, labels)
        return model.losses(batch, labels)["total"]

    return Case(model, compute, inputs)


def evaluate(ops, draw):
    model = model_in_last_epoch(MSCD, MSCDRecipe, draw).eval()

    def inputs(draw):
        batch = workloads.batch(draw, questions_per_image=2.2)
        if ops:
            return {
                "features": batch.features[batch.image_index],
                "tokens": batch.tokens,
            }
        return {"batch": batch}

    return Case(
        model,
        partial(methods.mscd_scores, ops, model) if ops else model.scores,
        inputs,
        trains=False,
    )


OPS = (
    dcce_loss,
    spherical_loss,
    region_attention,
    question_gru,
    margin_softmax_loss,
    vmf_contrastive_loss,
    symmetric_kl_loss,
    row_cross_entropy,
    dcce_scores,
    mscd_scores,
    weight_norm,
    dropout,
)
CASES = {case.__name__: case for case in OPS} | {
    "step_dcce": partial(step, DCCE, DCCERecipe, methods.dcce_loss),
    "step_mscd": partial(step, MSCD, MSCDRecipe, methods.mscd_loss),
    "evaluate": evaluate,
}


def sizes_of(name, suffix):
    """DCCE's published batch is half of MSCD's."""
    sizes = workloads.SIZES[suffix]
    return replace(sizes, batch=sizes.batch // 2) if "dcce" in name else sizes
