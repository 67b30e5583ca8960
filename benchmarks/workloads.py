"""Sizes and inputs of the benchmark cases."""

import functools
import os
from dataclasses import replace
from pathlib import Path

import torch
import torch.nn.functional as F

from vqafast.data.batches import Batch, Labels
from vqafast.data.questions import read_examples
from vqafast.data.vocabulary import QUESTION_LENGTH, Vocabulary, build_vocabulary
from vqafast.ops.gru.packing import Packing, pack
from vqafast.ops.gru.tree import shared_tree
from vqafast.ops.trials import Sizes

PAPER = Sizes(batch=512, answers=3129, types=65, regions=36, feature_width=2048, hidden=1024)
# By the suffix of the case's name.
SIZES = {
    "": PAPER,
    "_small": replace(
        PAPER, batch=32, answers=458, types=11, regions=10, feature_width=512, hidden=256
    ),
    "_large": replace(PAPER, batch=1024, answers=10_000, regions=50),
}
WORDS = 20_000
# A normal moved up by this leaves 38% zeros after a ReLU, as real bottom-up features have.
FEATURE_SHIFT = 0.305


def question_source():
    return "VQA v2" if "VQAFAST_TEST_DATA" in os.environ else "random words"


def real_examples():
    return read_examples(
        sorted(Path(os.environ["VQAFAST_TEST_DATA"], "data/vqa2_sample").iterdir())
    )


@functools.cache
def every_question():
    """[Q, 14] tokens. Random words share only their pads, which understates the GRU's gain."""
    if question_source() == "VQA v2":
        examples = real_examples()
        vocabulary = build_vocabulary(examples)
        tokens = torch.from_numpy(
            vocabulary.encode(example.question.text for example in examples)
        ).long()
        return tokens.masked_fill(tokens == len(vocabulary.words), WORDS)
    lengths = torch.randint(4, 10, (50_000, 1))
    is_pad = torch.arange(QUESTION_LENGTH) < QUESTION_LENGTH - lengths
    return torch.randint(WORDS, is_pad.shape).masked_fill(is_pad, WORDS)


def tokens(draw):
    return every_question()[draw.ids(len(every_question()), draw.sizes.batch).cpu()]


def tree(draw, words):
    """For a GPU, as the loader makes it beside the running step: padded to fixed sizes.

    On a CPU there is nothing to overlap with, so the GRU finds the prefixes in its own time.
    """
    if torch.device(draw.device).type == "cpu":
        return None
    return shared_tree(words, tree_capacities(len(words))).to(draw.device)


@functools.cache
def tree_capacities(batch):
    picks = torch.randint(len(every_question()), (1000, batch))
    return (
        torch.tensor([shared_tree(every_question()[rows]).sizes for rows in picks]).amax(0).tolist()
    )


@functools.cache
def uncut_lengths():
    """Of the questions as skip-thoughts reads them. Its cost does not depend on their words."""
    if question_source() != "VQA v2":
        return (every_question() != WORDS).sum(1)
    tokenize = Vocabulary([], [], [], "skip-thoughts").tokenize
    return torch.tensor([len(tokenize(example.question.text)) for example in real_examples()])


def uncut_tokens(draw):
    """Padded to the longest, which is made the median batch's so that a rival compiles once."""
    picks = torch.randint(
        len(uncut_lengths()), (1000, draw.sizes.batch), generator=torch.Generator()
    )
    batches = uncut_lengths()[picks]
    longest = int(batches.amax(1).median())
    typical = batches[batches.amax(1) == longest]
    lengths = typical[int(draw.ids(len(typical)))]
    words = 1 + draw.ids(WORDS, len(lengths), longest).cpu()
    # For a GPU the loader pads the plan, beside the running step, to sizes that hold any batch.
    levels = torch.arange(int(batches.max()))
    capacities = (batches[:, :, None] > levels).sum(1).amax(0).tolist()
    words = words * (levels[:longest] < lengths[:, None])
    if torch.device(draw.device).type == "cpu":
        return words, None
    packing = pack(F.pad(words, (0, len(levels) - longest)), capacities)
    return words, Packing(*(ids.to(draw.device) for ids in packing[:2]), packing.level_starts)


def features(draw, images):
    values = draw.activation(images, draw.sizes.regions, draw.sizes.feature_width)
    return values.add_(FEATURE_SHIFT).relu_()


def vocabulary(sizes, tokenizer="glove"):
    words = [f"w{index}" for index in range(WORDS)]
    return Vocabulary(words, words[: sizes.answers], words[: sizes.types], tokenizer)


def batch(draw, questions_per_image=1.0, tokenizer="glove"):
    size = draw.sizes.batch
    image_index = (torch.arange(size, device=draw.device) / questions_per_image).long()
    images = features(draw, int(image_index[-1]) + 1)
    if tokenizer == "glove":
        plan = tree(draw, words := tokens(draw))
    else:
        words, plan = uncut_tokens(draw)
    question_type = draw.ids(draw.sizes.types, size)
    return Batch(images, None, image_index, words.to(draw.device), question_type, plan)


def labels(draw):
    size = draw.sizes.batch
    answers = (
        draw.ids(draw.sizes.answers, size, 1) + torch.arange(3, device=draw.device)
    ) % draw.sizes.answers
    votes = 1.0 + draw.ids(3, size, 3)
    return Labels(answers, votes, 0.3 * votes, torch.full((size,), 10, device=draw.device))
