"""Spellings tuned for `torch.compile`, on 16-bit activations.

They use the same algebra as our kernels: tables before gathers, no softmax of a logarithm, and the
factorised KL. They do not share prefixes or images between questions, and run
the skip-thoughts GRU through the pads up to the batch's longest question.
"""

import torch
import torch.nn.functional as F

from benchmarks.rivals.shared import ensemble as mscd_scores  # noqa: F401
from benchmarks.rivals.shared import plain_gru, row_cross_entropy  # noqa: F401

# On a CPU, Inductor's own generator is slower than calling torch's from the compiled code.
CPU_OPTIONS = {"fallback_random": True}


def mass(logits):
    return logits.sigmoid() + 1e-12


def fused_cross_entropy(logits, target):
    picked = logits.gather(1, target[:, None])[:, 0]
    return (mass(logits).sum(1).log() - mass(picked).log()).mean()


def dcce_loss(
    module, vqa_logits, target, question_logits, question_head_logits, question_type, gate
):
    logits, question = vqa_logits.float(), question_logits.float()
    smoothing, strength = module.smoothing.sigmoid(), F.softplus(gate.float())[:, None]
    prior = module.prior[question_type]
    distribution_logits = strength * (prior + smoothing).log()
    odds = distribution_logits - strength * (1 - prior + smoothing).log()
    likely = odds.sigmoid()
    entropy = odds * (1 - likely) - (likely + 1e-12).log()
    bias = (question + distribution_logits).detach()
    total, direct = mass(logits.detach() + bias), mass(module.constant + bias)
    return (
        fused_cross_entropy(logits + question, target)
        + F.cross_entropy(question_head_logits.float(), target)
        + fused_cross_entropy(logits + distribution_logits, target)
        + module.penalty_weight * entropy.mean()
        + (direct.sum(1).log() - (total * direct.log()).sum(1) / total.sum(1)).mean()
    )


def dcce_scores(module, vqa_logits, question_logits, question_type, gate):
    log_prior = (module.prior + module.smoothing.sigmoid()).log()[question_type]
    bias = question_logits.float() + F.softplus(gate.float())[:, None] * log_prior
    return (mass(vqa_logits + bias) / mass(module.constant + bias)).log()


def learned_mixin(module, gate, question_type):
    smoothing = module.smoothing.sigmoid()
    log_odds = ((module.prior + smoothing) / (1 - module.prior + smoothing)).log()
    bias = F.softplus(gate) * log_odds[question_type]
    likely = bias.sigmoid()
    return bias, (bias * (1 - likely) - (likely + 1e-12).log()).mean()


def effect_losses(total_odds, direct_odds, power, target):
    total, direct = total_odds**power, direct_odds**power
    whole = total.sum(1)
    fused = whole.log() - total.gather(1, target[:, None])[:, 0].log()
    expected = power * (total.detach() * direct_odds.log()).sum(1) / whole.detach()
    return (fused + direct.sum(1).log() - expected).mean()


def margin_logits(module, cosine, target, question_type, euclid_logits):
    frequency = module.frequency[question_type]
    margin = frequency + module.noise * torch.randn_like(frequency)
    learned = torch.where(frequency > 0, 5 * euclid_logits.float(), -1e4).softmax(1)
    angle = 1 - torch.where(target != 0, module.beta * margin + (1 - module.beta) * learned, margin)
    turn_cosine, turn_sine = angle.cos(), angle.sin()
    curved = cosine * turn_cosine - (1 - cosine.square()).clamp_min(1e-12).sqrt() * turn_sine
    return module.scale * torch.where(cosine > -turn_cosine, curved, cosine - angle * turn_sine)


def margin_softmax_loss(module, cosine, target, question_type, euclid_logits):
    logits = margin_logits(module, cosine.float(), target, question_type, euclid_logits)
    return F.cross_entropy(logits, target * module.seen[question_type])


def vmf_contrastive_loss(anchor, positive, negative):
    def along_anchor(other):
        return (anchor.float() * other).sum(1) * other.square().sum(1).clamp_min(1e-16).rsqrt()

    inverse_length = anchor.float().square().sum(1).clamp_min(1e-16).rsqrt()
    return F.softplus(
        (along_anchor(negative.float()) - along_anchor(positive.float())) * inverse_length
    ).mean()


def symmetric_kl_loss(logits, prior_logits):
    own, prior = logits.float().log_softmax(1), prior_logits.float().log_softmax(1)
    return (own.exp() * (own - prior.mean(0)) + prior.exp() * (prior - own.mean(0))).sum(
        1
    ).mean() / 2


def spherical_loss(module, cosine, prior_cosine, target, question_type, euclid_logits):
    logits = margin_logits(module, cosine.float(), target, question_type, euclid_logits)
    return (
        F.cross_entropy(logits, target * module.seen[question_type])
        + module.contrastive_weight * vmf_contrastive_loss(logits, prior_cosine, cosine)
        + module.kl_weight * symmetric_kl_loss(logits, prior_cosine)
    )


def dropout(x, chance):
    if x.is_cuda:
        return F.dropout(x, chance)
    # A CPU's generator is serial, so each 64-bit draw is made to serve four entries.
    bits = torch.randint(-(2**63), 2**63 - 1, (x.numel() // 4,)).view(torch.int16).view(x.shape)
    return torch.where(bits >= round(65536 * chance) - 32768, x, 0) / (1 - chance)


def region_attention(module, features, question, pairings=((None, None),)):
    """Each image and each question is projected once, and serves every pairing."""
    projection, query = module.v_proj(features), module.q_proj(question) * module.linear.weight
    pooled = []
    for images, questions in pairings:
        if images is not None:
            # Moving the queries and the results is far cheaper than moving the images.
            questions = images.argsort()
        products = projection * (query if questions is None else query[questions])[:, None]
        if module.training and module.dropout:
            products = dropout(products, module.dropout)
        result = (products.sum(2).softmax(1)[:, :, None] * features).sum(1).to(features.dtype)
        pooled.append(result if images is None else result[images])
    return torch.cat(pooled)


def question_gru(module, embedded):
    if embedded.is_cuda:
        return torch.compiler.disable(plain_gru)(
            module, embedded.to(torch.get_autocast_dtype("cuda"))
        )
    return unrolled_gru(module, embedded)


def unrolled_gru(module, embedded):
    """On a CPU, `nn.GRU` is a loop of unfused operators; this lets Inductor fuse the gates."""
    inputs = F.linear(embedded.transpose(0, 1), module.weight_ih_l0, module.bias_ih_l0)
    weight, bias = module.weight_hh_l0.to(inputs.dtype), module.bias_hh_l0.to(inputs.dtype)
    state = None
    for gates in inputs.unbind():
        hidden = bias[None] if state is None else F.linear(state, weight, bias)
        (reset, update, candidate), recalled = gates.chunk(3, 1), hidden.chunk(3, 1)
        update = (update + recalled[1]).sigmoid()
        fresh = (1 - update) * (candidate + (reset + recalled[0]).sigmoid() * recalled[2]).tanh()
        state = fresh if state is None else fresh + update * state
    return state


def skip_thoughts_gru(module, embedded):
    """One input-side product for all the steps, and one batched product a step after the first."""
    size, length, _ = embedded.shape

    def masks(like):
        ones = like.new_ones(3, size, like.shape[-1])
        return dropout(ones, module.dropout) if module.training else ones

    thinned = (embedded.transpose(0, 1) * masks(embedded)[:, None]).flatten(1, 2)
    inputs = thinned @ module.weight_ih.unflatten(0, (3, -1)).mT
    weight, bias = (
        module.weight_hh.unflatten(0, (3, -1)).mT.to(inputs.dtype),
        module.bias.to(inputs.dtype),
    )
    state_masks, states = masks(inputs), []
    for gates in inputs.unflatten(1, (length, size)).unbind(1):
        reset, update, candidate = gates + bias.view(3, 1, -1)
        hidden = (states[-1] * state_masks) @ weight if states else (0, 0, 0)
        update = (update + hidden[1]).sigmoid()
        fresh = (1 - update) * (candidate + (reset + hidden[0]).sigmoid() * hidden[2]).tanh()
        states.append(fresh + update * states[-1] if states else fresh)
    return torch.stack(states, 1)


def pool_words(weights, states):
    return (weights.mT @ states).flatten(1)
