"""What both rivals spell alike."""

import torch
import torch.nn.functional as F


def plain_gru(module, embedded):
    """`nn.GRU`'s own operator, which is cuDNN's on a GPU."""
    weights = [parameter.to(embedded.dtype) for parameter in module.parameters()]
    start = embedded.new_zeros(1, len(embedded), module.weight_hh_l0.shape[1])
    return torch.gru(embedded, start, weights, True, 1, 0.0, module.training, False, True)[1][0]


def ensemble(cosine, euclid_logits):
    spherical, euclid = F.normalize(cosine.float()), F.normalize(euclid_logits.float())
    return (spherical.softmax(1) + (euclid / 0.2).softmax(1)) / 2


def row_cross_entropy(logits, target):
    return F.cross_entropy(logits.float(), target, reduction="none")
