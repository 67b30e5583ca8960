"""What is timed. Each case is built from a rival's ops, or from None for ours."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch

from benchmarks import workloads
from benchmarks.rivals import comparisons, compiled, methods, published
from vqafast import functional, nn
from vqafast.methods import METHODS, Method
from vqafast.models import BACKBONES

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


def model_with_every_term(name, draw, backbone="glove"):
    sizes, method = draw.sizes, METHODS[name]
    recipe_type = method.recipe_type_on(backbone)
    usual = recipe_type()
    widths = {
        key: getattr(usual, key) * sizes.hidden // workloads.PAPER.hidden
        for key in ("hidden", "encoder_width")
        if hasattr(usual, key)
    }
    # A real rate would memorise the few input sets, and then time the arithmetic of subnormals.
    model = method(
        recipe_type(learning_rate=1e-7, **widths),
        workloads.vocabulary(sizes, BACKBONES[backbone].tokenizer),
        sizes.feature_width,
    ).to(draw.device)
    many = type(draw)(replace(sizes, batch=200_000), draw.dtype, draw.device)
    labels = workloads.labels(many)
    # A few answers a type, so that the tables are as peaked as real ones.
    question_type = labels.answers[:, 0] // 8 % sizes.types
    model.fit_tables(
        labels._replace(answers=labels.answers % (8 * sizes.types) % sizes.answers), question_type
    )
    model.start_epoch(0 if name == "dcce" else model.recipe.epochs - 1)
    return model


def step(name, rival_loss, ops, draw, backbone="glove"):
    model = model_with_every_term(name, draw, backbone)

    def inputs(draw):
        batch = workloads.batch(draw, tokenizer=model.vocabulary.tokenizer)
        return {"batch": batch, "labels": workloads.labels(draw)}

    def compute(batch, labels):
        if ops:
            return rival_loss(ops, model, batch.features, batch.tokens, batch.question_type, labels)
        return model.losses(batch, labels)["total"]

    return Case(model, compute, inputs)


def evaluate(ops, draw):
    model = model_with_every_term("mscd", draw).eval()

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
    "step_dcce": partial(step, "dcce", methods.dcce_loss),
    "step_mscd": partial(step, "mscd", methods.mscd_loss),
    "evaluate": evaluate,
}
# These are timed at the papers' size alone.
OTHER_STEPS = {
    "step_dcce_skip_thoughts": partial(step, "dcce", methods.dcce_loss, backbone="skip-thoughts"),
    **{f"step_{loss.__name__}": partial(step, loss.__name__, loss) for loss in comparisons.LOSSES},
}
CASES |= OTHER_STEPS


def sizes_of(name, suffix):
    """A method's cases have its own batch, which for DCCE is half of MSCD's."""
    sizes, words = workloads.SIZES[suffix], name.split("_")
    recipe = next((METHODS[word] for word in words if word in METHODS), Method).recipe_type()
    sizes = replace(sizes, batch=sizes.batch * recipe.batch_size // workloads.PAPER.batch)
    return replace(sizes, answers=min(sizes.answers, 3000)) if "skip" in words else sizes
