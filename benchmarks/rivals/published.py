"""Eager float32, shaped as the research code is: dense targets, and tensors repeated to match."""

import math

import torch
import torch.nn.functional as F

from benchmarks.rivals.shared import ensemble as mscd_scores  # noqa: F401
from benchmarks.rivals.shared import plain_gru, row_cross_entropy  # noqa: F401


def fuse(logits):
    return (logits.sigmoid() + 1e-12).log()


def soft_cross_entropy(logits, target):
    return -(target * logits.log_softmax(1)).sum(1).mean()


def dcce_loss(
    module, vqa_logits, target, question_logits, question_head_logits, question_type, gate
):
    prior, strength = module.prior[question_type], F.softplus(gate)[:, None]
    two_class = (torch.stack([prior, 1 - prior], 2) + module.smoothing.sigmoid()).log() * strength[
        :, :, None
    ]
    distribution_logits, log_odds = two_class[:, :, 0], two_class.log_softmax(2)
    bias = (question_logits + distribution_logits).detach()
    return (
        F.cross_entropy(fuse(vqa_logits + question_logits), target)
        + F.cross_entropy(question_head_logits, target)
        + F.cross_entropy(fuse(vqa_logits + distribution_logits), target)
        - module.penalty_weight * (log_odds.exp() * log_odds).sum(2).mean()
        + soft_cross_entropy(
            fuse(module.constant + bias), fuse(vqa_logits.detach() + bias).softmax(1)
        )
    )


def dcce_scores(module, vqa_logits, question_logits, question_type, gate):
    prior = module.prior[question_type] + module.smoothing.sigmoid()
    bias = question_logits + F.softplus(gate)[:, None] * prior.log()
    return fuse(vqa_logits + bias) - fuse(module.constant + bias)


def learned_mixin(module, gate, question_type):
    prior = module.prior[question_type]
    two_class = (torch.stack([prior, 1 - prior], 2) + module.smoothing.sigmoid()).log()
    log_odds = (two_class * F.softplus(gate)[:, :, None]).log_softmax(2)
    return log_odds[:, :, 0] - log_odds[:, :, 1], -(log_odds.exp() * log_odds).sum(2).mean()


def effect_losses(total_odds, direct_odds, power, target):
    total, direct = power * total_odds.log(), power * direct_odds.log()
    return F.cross_entropy(total, target) + soft_cross_entropy(direct, total.detach().softmax(1))


def margin_logits(module, cosine, target, question_type, euclid_logits):
    frequency = module.frequency[question_type]
    margin = frequency + module.noise * torch.randn_like(frequency)
    learned = (torch.where(frequency > 0, euclid_logits, -1000.0) / 0.2).softmax(1)
    angle = 1 - torch.where(target != 0, module.beta * margin + (1 - module.beta) * learned, margin)
    sine = (1 - cosine.square()).clamp(1e-12, 1).sqrt()
    curved = cosine * angle.cos() - sine * angle.sin()
    straight = cosine - (math.pi - angle).sin() * angle
    return module.scale * torch.where(cosine > (math.pi - angle).cos(), curved, straight)


def margin_softmax_loss(module, cosine, target, question_type, euclid_logits):
    logits = margin_logits(module, cosine, target, question_type, euclid_logits)
    return soft_cross_entropy(logits, target * module.seen[question_type])


def vmf_contrastive_loss(anchor, positive, negative):
    near, far = (F.cosine_similarity(anchor, other).exp() for other in (positive, negative))
    return -(near / (near + far)).log().mean()


def symmetric_kl_loss(logits, prior_logits):
    def every_pair(own, other):
        return (own.exp() * own).sum(1, keepdim=True) - own.exp() @ other.T

    own, prior = logits.log_softmax(1), prior_logits.log_softmax(1)
    return (every_pair(own, prior) + every_pair(prior, own)).mean() / 2


def spherical_loss(module, cosine, prior_cosine, target, question_type, euclid_logits):
    logits = margin_logits(module, cosine, target, question_type, euclid_logits)
    return (
        soft_cross_entropy(logits, target * module.seen[question_type])
        + module.contrastive_weight * vmf_contrastive_loss(logits, prior_cosine, cosine)
        + module.kl_weight * symmetric_kl_loss(logits, prior_cosine)
    )


def dropout(x, chance):
    return F.dropout(x, chance)


def region_attention(module, features, question, pairings=((None, None),)):
    """Each pairing is (a permutation of the images or None, the same for the questions)."""
    pooled = []
    for images, questions in pairings:
        regions = features if images is None else features[images]
        query = module.q_proj(question if questions is None else question[questions])
        products = module.v_proj(regions) * query[:, None].repeat(1, regions.shape[1], 1)
        weights = module.linear(F.dropout(products, module.dropout, module.training)).softmax(1)
        pooled.append((weights * regions).sum(1))
    return torch.cat(pooled)


def question_gru(module, embedded):
    return plain_gru(module, embedded)


def skip_thoughts_gru(module, embedded):
    """Six products a step, through the pads up to the batch's longest question."""
    state, states = embedded.new_zeros(len(embedded), module.weight_hh.shape[1]), []
    input_masks, state_masks = (
        [F.dropout(torch.ones_like(x), module.dropout, module.training) for _ in range(3)]
        for x in (embedded[:, 0], state)
    )
    of_input = list(zip(input_masks, module.weight_ih.chunk(3), module.bias.chunk(3), strict=True))
    of_state = list(zip(state_masks, module.weight_hh.chunk(3), strict=True))
    for x in embedded.unbind(1):
        inputs = [F.linear(x * mask, weight, bias) for mask, weight, bias in of_input]
        hidden = [F.linear(state * mask, weight) for mask, weight in of_state]
        reset, update = (inputs[0] + hidden[0]).sigmoid(), (inputs[1] + hidden[1]).sigmoid()
        state = (1 - update) * (inputs[2] + reset * hidden[2]).tanh() + update * state
        states.append(state)
    return torch.stack(states, 1)


def pool_words(weights, states):
    return torch.cat([(glimpse[:, :, None] * states).sum(1) for glimpse in weights.unbind(2)], 1)
