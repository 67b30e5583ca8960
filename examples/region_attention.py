"""RegionAttention taking over the weights of an attention module in the research code's layout."""

import torch
from torch import nn
from torch.nn.utils import weight_norm

from vqafast.nn import RegionAttention


def fully_connected(inputs, outputs):
    layer = weight_norm(nn.Linear(inputs, outputs), dim=None)
    return nn.ModuleDict({"main": nn.Sequential(layer, nn.ReLU())})


research = nn.ModuleDict(
    {
        "v_proj": fully_connected(2048, 1024),
        "q_proj": fully_connected(1024, 1024),
        "linear": weight_norm(nn.Linear(1024, 1), dim=None),
    }
)
features, question = torch.rand(8, 36, 2048), 10 * torch.randn(8, 1024)
products = research.v_proj.main(features) * research.q_proj.main(question)[:, None]
expected = (research.linear(products).softmax(1) * features).sum(1)

attention = RegionAttention(2048, 1024, 1024).eval()
attention.load_state_dict(research.state_dict())
pooled, weights = attention(features, question)

difference = (pooled - expected).abs().max()
print(f"largest difference from the research module: {difference:.1e}")
