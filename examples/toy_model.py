"""A backbone that is not vqafast's, and toy data, for the other examples."""

import torch
from torch import nn

ANSWERS, TYPES, WORDS, WIDTH = 12, 3, 20, 32


class BagOfWords(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.EmbeddingBag(WORDS, WIDTH)
        self.image = nn.Linear(ANSWERS, WIDTH)
        self.classifier = nn.Linear(WIDTH, ANSWERS)

    def forward(self, image, tokens):
        question = self.words(tokens)
        joint = (question + self.image(image)).tanh()
        return question, joint, self.classifier(joint)


def toy_data(size=600):
    """The image shows the answer, and the first word gives the question's type."""
    answer, tokens = torch.randint(ANSWERS, (size,)), torch.randint(WORDS, (size, 4))
    question_type = tokens[:, 0] = answer % TYPES
    image = torch.eye(ANSWERS)[answer] + 0.2 * torch.randn(size, ANSWERS)
    return image, tokens, question_type, answer
