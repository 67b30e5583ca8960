"""Whole DCCE and MSCD models over either rival's ops. They keep our model's linear layers."""

from functools import reduce

import torch
import torch.nn.functional as F

from vqafast.methods.pieces import draw_answers
from vqafast.models import SkipThoughts
from vqafast.nn import Dropout
from vqafast.reference import supcon_loss


def dense_target(labels, logits):
    return labels.dense(logits.shape[1])


def encode_questions(ops, backbone, tokens):
    embedded = backbone.embedding(tokens)
    if not isinstance(backbone, SkipThoughts):
        return ops.question_gru(backbone.q_emb["rnn"], embedded)
    states = ops.skip_thoughts_gru(backbone.encoder, embedded)
    logits = backbone.encoder.attention(states).masked_fill(tokens[:, :, None] == 0, -torch.inf)
    return ops.pool_words(logits.softmax(1), states)


def classify(ops, layer, x):
    if isinstance(layer, torch.nn.Sequential):
        return reduce(lambda x, inner: classify(ops, inner, x), layer, x)
    if isinstance(layer, Dropout) and layer.training and layer.chance:
        return ops.dropout(x, layer.chance)
    return layer(x)


def encode(ops, backbone, features, tokens, pairings=((None, None),)):
    question = encode_questions(ops, backbone, tokens)
    pooled = ops.region_attention(backbone.v_att, features, question, pairings)
    asked = backbone.q_net(question)
    joint = torch.cat(
        [asked if order is None else asked[order] for _, order in pairings]
    ) * backbone.v_net(pooled)
    return question, joint, classify(ops, backbone.classifier, joint)


def dcce_loss(ops, model, features, tokens, question_type, labels):
    question, joint, logits = encode(ops, model.backbone, features, tokens)
    shortcut = model.question_branch(question.detach())
    head, gate = model.question_head(shortcut), model.gate(joint)[:, 0]
    return ops.dcce_loss(
        model.loss, logits, draw_answers(labels), shortcut, head, question_type, gate
    )


def mscd_loss(ops, model, features, tokens, question_type, labels):
    size, loss = len(tokens), model.loss
    images, questions = (torch.randperm(size, device=features.device) for _ in range(2))
    pairings = (None, None), (images, None), (None, questions)
    _, joint, every_logits = encode(ops, model.backbone, features, tokens, pairings)
    joint, logits, mismatched = joint[:size], every_logits[:size], every_logits[size:]
    target = dense_target(labels, logits)
    best = target.argmax(1)
    prior = model.prior_head(model.backbone.embedding(model.answer_words[best]).sum(1))
    chances = mismatched.float().softmax(1).gather(1, best.repeat(2)[:, None])
    return (
        ops.spherical_loss(loss, model.spherical_head(joint), prior, target, question_type, logits)
        + loss.euclid_weight * F.cross_entropy(logits.float(), target * loss.seen[question_type])
        + loss.counterexample_weight * chances.sum() / size
        + loss.supcon_weight * supcon_loss(joint, best)
    )


def mscd_scores(ops, model, features, tokens):
    _, joint, logits = encode(ops, model.backbone, features, tokens)
    return ops.mscd_scores(model.spherical_head(joint), logits)
