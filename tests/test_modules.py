"""The drop-in modules of `vqafast.nn`."""

import copy
import math
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

from vqafast import nn, reference
from vqafast.ops.trials import Draw, Sizes, named_outputs


def examples(device="cpu", dtype=torch.float32):
    """Each module, with arguments for it."""
    draw = Draw(Sizes(), dtype, device)
    types, target = {"question_type": draw.ids(4, 5)}, draw.sparse_target()
    branches = {
        "question_logits": draw.logits(),
        "question_head_logits": draw.logits(),
        "gate": draw.activation(5, 1),
    }
    heads = {
        "euclid_logits": draw.logits(),
        "counterexample_logits": draw.activation(2, 5, 37),
        "joint": draw.activation(5, 8),
    }
    tables = draw.table().cpu(), draw.table().cpu() == 0
    return {
        "attention": (
            nn.RegionAttention(12, 8, 16),
            (draw.activation(5, 7, 12), draw.activation(5, 8)),
            {},
        ),
        "dcce": (nn.DCCELoss(tables[0]), (draw.logits(), target), branches | types),
        "mscd": (nn.MSCDLoss(*tables), (draw.cosines(), draw.cosines(), target), heads | types),
        "margin": (nn.MarginSoftmaxLoss(*tables), (draw.cosines(), target), types),
        "vmf": (nn.VMFContrastiveLoss(0.5), (draw.logits(), draw.logits(), draw.logits()), {}),
        "kl": (nn.SymmetricKLLoss("matched"), (draw.logits(), draw.logits()), {}),
    }


every_module = pytest.mark.parametrize("name", list(examples()))
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def outcome(module, args, kwargs):
    torch.manual_seed(1)
    first = args[0].detach().requires_grad_()
    outputs = named_outputs(module(first, *args[1:], **kwargs))
    learned = [first, *(parameter for parameter in module.parameters() if parameter.requires_grad)]
    return outputs, torch.autograd.grad(next(iter(outputs.values())).square().sum(), learned)


@every_module
def test_fused_equals_reference_and_survives_copying(name):
    module, args, kwargs = examples(DEVICE)[name]
    if hasattr(module, "set_epoch"):
        module.set_epoch(5, 9)
    expected = outcome(module.to(DEVICE), args, kwargs)
    twin, fresh = copy.deepcopy(module), examples()[name][0].to(DEVICE)
    fresh.load_state_dict(module.state_dict())
    torch.testing.assert_close(outcome(fresh, args, kwargs), expected, rtol=0, atol=0)
    nn.use_reference(twin)
    assert twin.ops is reference and module.ops is not reference
    torch.testing.assert_close(outcome(twin, args, kwargs), expected, rtol=1e-4, atol=1e-4)


@every_module
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64], ids=str)
def test_module_can_be_cast(name, dtype):
    module, args, kwargs = examples(DEVICE, dtype)[name]
    wide, wide_args, wide_kwargs = examples(DEVICE)[name]
    wide.load_state_dict(module.state_dict())
    with torch.no_grad():
        actual = named_outputs(module.to(DEVICE, dtype).eval()(*args, **kwargs))
        expected = named_outputs(wide.to(DEVICE).eval()(*wide_args, **wide_kwargs))
    torch.testing.assert_close(actual, expected, rtol=0.03, atol=0.02, check_dtype=False)


@every_module
def test_module_compiles_as_one_graph(name):
    torch.compiler.reset()
    module, args, kwargs = examples(DEVICE)[name]
    compiled = torch.compile(module.to(DEVICE), fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(outcome(compiled, args, kwargs), outcome(module, args, kwargs))


def test_mscd_loss_is_the_weighted_sum_of_its_formulas():
    module, (cosine, prior, (ids, scores)), given = examples()["mscd"]
    ids[0], scores[0] = torch.tensor([9, 4, 30]), torch.tensor([0.6, 0.6, 0.3])
    dense = torch.zeros(5, 37).scatter_(1, ids, scores)
    dense[1:, 11] = 1
    best = torch.tensor([4, 11, 11, 11, 11])
    terms = module(cosine, prior, dense, **given)
    weights = dense * module.seen[given["question_type"]]
    torch.testing.assert_close(terms.euclid, F.cross_entropy(given["euclid_logits"], weights))
    chances = given["counterexample_logits"].softmax(2)[:, range(5), best]
    torch.testing.assert_close(terms.counterexample, chances[0].mean() + chances[1].mean())
    torch.testing.assert_close(terms.supcon, reference.supcon_loss(given["joint"], best))
    weighted = (
        terms.margin + 5 * terms.contrastive + terms.kl + 5 * (terms.euclid + terms.counterexample)
    )
    torch.testing.assert_close(terms.total, weighted + terms.supcon)
    sparse = dense.topk(4, 1)
    again = module(cosine, prior, (sparse.indices, sparse.values), **given)
    torch.testing.assert_close(again[4:], terms[4:])


def test_schedules():
    dcce, mscd = examples()["dcce"][0], examples()["mscd"][0]
    for epoch, weight in [
        (0, 2),
        (3, 2 * math.cos(math.pi / 10)),
        (14, 2 * math.cos(7 * math.pi / 15)),
        (15, 0),
    ]:
        dcce.set_epoch(epoch, 22)
        assert float(dcce.penalty_weight) == pytest.approx(weight)
    for epoch, beta in [(14, 1), (15, 0.9)]:
        mscd.set_epoch(epoch, 30)
        assert float(mscd.beta) == pytest.approx(beta)


def test_prior_is_the_mean_score_by_type():
    scores = torch.tensor([[1, 0.3, 0], [0, 0.9, 0], [0, 0, 0.6]])
    prior = nn.answer_prior(scores, torch.tensor([0, 0, 2]), 3, 3)
    torch.testing.assert_close(prior, torch.tensor([[0.5, 0.6, 0], [0, 0, 0], [0, 0, 0.6]]))


def test_frequency_drops_rare_answers_and_diffuse_types():
    votes = torch.zeros(3, 32)
    votes[0, :3] = torch.tensor([150, 50, 49])
    votes[1, :23], votes[2, :22] = 50, 50
    frequency, seen = nn.answer_frequency(votes, torch.arange(3), 3, 32)
    assert frequency[0, :3].tolist() == [0.75, 0.25, 0]
    assert frequency.sum(1).tolist() == pytest.approx([1, 0, 1])
    assert torch.equal(seen, (votes > 0).float())


def test_five_single_answers_are_five_questions_worth():
    frequency, _ = nn.answer_frequency(
        torch.tensor([0] * 5 + [1] * 4), torch.zeros(9, dtype=torch.long), 1, 2, 1
    )
    assert frequency.tolist() == [[1, 0]]


def test_importing_the_modules_needs_torch_alone():
    others = {
        "cyclopts",
        "h5py",
        "msgspec",
        "nvtx",
        "pybase64",
        "rich",
        "safetensors",
        "timm",
        "triton",
    }
    program = f"import sys; sys.modules.update(dict.fromkeys({others})); import vqafast.nn"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("token_device", ["cpu", DEVICE])
def test_question_gru_is_nn_gru(token_device):
    plain, ours = torch.nn.GRU(6, 10, batch_first=True).double(), nn.QuestionGRU(6, 10)
    ours.load_state_dict(plain.state_dict())
    embedding = torch.nn.Embedding(4, 6, padding_idx=3)
    tokens = torch.randint(4, (200, 5)).sort(descending=True).values
    results = []
    for module, state in (
        (plain, plain(embedding(tokens).double())[1][0]),
        (
            ours,
            ours.to(DEVICE)(
                tokens.to(token_device), embedding_twin := copy.deepcopy(embedding).to(DEVICE)
            ),
        ),
    ):
        table = embedding if module is plain else embedding_twin
        results.append(
            [
                state,
                *torch.autograd.grad(state.square().mean(), [table.weight, *module.parameters()]),
            ]
        )
    torch.testing.assert_close(
        *results, rtol=1e-5, atol=1e-6, check_dtype=False, check_device=False
    )


@pytest.mark.parametrize("widths", [(13, 16), (16, 13), (13, 5)])
def test_padding_a_linear_layer_for_a_gpu_changes_nothing(monkeypatch, widths):
    layer, x = nn.Linear(*widths).to(DEVICE), torch.randn(3, widths[0], device=DEVICE)
    results = []
    for padding in ((), (DEVICE,)):
        monkeypatch.setattr("vqafast.ops.linear.PADDING_DEVICES", padding)
        with torch.autocast(DEVICE, torch.float16):
            y = layer(x.requires_grad_())
        results.append([y, *torch.autograd.grad(y.square().sum(), [x, *layer.parameters()])])
    assert y.stride(0) % 8 == 0
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)
