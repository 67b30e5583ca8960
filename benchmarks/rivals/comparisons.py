"""The comparison methods' losses over either rival's ops, with dense targets."""

import torch
import torch.nn.functional as F

from benchmarks.rivals.methods import dense_target, encode
from vqafast.methods.pieces import draw_answers
from vqafast.reference import supcon_loss


def binary_cross_entropy(logits, target):
    return F.binary_cross_entropy_with_logits(logits.float(), target) * target.shape[1]


def rubi(ops, model, features, tokens, question_type, labels):
    question, _, logits = encode(ops, model.backbone, features, tokens)
    shortcut, answer = model.question_branch(question.detach()), draw_answers(labels)
    return F.cross_entropy(logits * shortcut.float().sigmoid(), answer) + F.cross_entropy(
        model.question_head(shortcut).float(), answer
    )


def lmh(ops, model, features, tokens, question_type, labels):
    _, joint, logits = encode(ops, model.backbone, features, tokens)
    bias, entropy = ops.learned_mixin(model, model.gate(joint).float(), question_type)
    fused = binary_cross_entropy(logits + bias, dense_target(labels, logits))
    return fused + model.recipe.penalty_weight * entropy


def counterfactual(odds, power, ops, model, features, tokens, labels):
    """The fusion is `power` times the logarithm of `odds`."""
    question, _, logits = encode(ops, model.backbone, features, tokens)
    shortcut, vision = (
        model.question_branch(question.detach()),
        model.vision_branch(features.mean(1)),
    )
    total = odds(logits.float(), shortcut.float(), vision.float())
    direct = odds(model.constant, shortcut.detach().float(), model.constant)
    answer = draw_answers(labels)
    return (
        ops.effect_losses(total, direct, power, answer)
        + F.cross_entropy(model.question_head(shortcut).float(), answer)
        + F.cross_entropy(model.vision_head(vision).float(), answer)
    )


def cfvqa(ops, model, features, tokens, question_type, labels):
    def odds(vqa, question, vision):
        return (vqa + question + vision).sigmoid() + 1e-12

    return counterfactual(odds, 1, ops, model, features, tokens, labels)


def pwvqa(ops, model, features, tokens, question_type, labels):
    def odds(*logits):
        k, q, v = (branch.sigmoid() for branch in logits)
        return (k * q + k * v + q * v + 5e-11) * ((k * q * v) ** model.recipe.alpha + 5e-11)

    return counterfactual(odds, 1 / (model.recipe.alpha + 1), ops, model, features, tokens, labels)


def gge(ops, model, features, tokens, question_type, labels):
    question, _, logits = encode(ops, model.backbone, features, tokens)
    head = model.question_head(model.question_branch(question.detach())).float()
    target, prior = dense_target(labels, logits), model.prior[question_type]

    def left_by(ensemble):
        return 2 * target * (-2 * target * ensemble).sigmoid()

    return binary_cross_entropy(head, left_by(prior)) + binary_cross_entropy(
        logits, left_by(prior + head.sigmoid())
    )


def adavqa(ops, model, features, tokens, question_type, labels):
    cosine = encode(ops, model.backbone, features, tokens)[2]
    logits = model.recipe.scale * (cosine - (1 - model.frequency[question_type]))
    return F.cross_entropy(logits, dense_target(labels, logits))


def rmlvqa(ops, model, features, tokens, question_type, labels):
    _, joint, logits = encode(ops, model.backbone, features, tokens)
    loss, target = model.loss, dense_target(labels, logits)
    return (
        ops.margin_softmax_loss(loss, model.spherical_head(joint), target, question_type, logits)
        + F.cross_entropy(logits.float(), target * loss.seen[question_type])
        + supcon_loss(joint, target.argmax(1))
    )


def ssl(ops, model, features, tokens, question_type, labels):
    pairings = (None, None), (torch.randperm(len(tokens), device=features.device), None)
    logits, mismatched = encode(ops, model.backbone, features, tokens, pairings)[2].chunk(2)
    target = dense_target(labels, logits)
    chance = mismatched.float().softmax(1).gather(1, target.argmax(1, keepdim=True)).mean()
    return binary_cross_entropy(logits, target) + model.recipe.counterexample_weight * chance


LOSSES = rubi, lmh, cfvqa, pwvqa, gge, adavqa, rmlvqa, ssl
