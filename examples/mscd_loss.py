"""MSCDLoss in a plain PyTorch training loop."""

import torch
from torch import nn
from toy_model import ANSWERS, TYPES, WIDTH, BagOfWords, toy_data

from vqafast.nn import CosineClassifier, MSCDLoss, answer_frequency

torch.manual_seed(0)
image, tokens, question_type, answer = toy_data()
backbone, epochs = BagOfWords(), 100

# MSCD adds a spherical head, and a prior that is read from the answer's embedding.
spherical = CosineClassifier(WIDTH, ANSWERS)
prior = nn.Sequential(nn.Embedding(ANSWERS, WIDTH), CosineClassifier(WIDTH, ANSWERS))
mscd = MSCDLoss(*answer_frequency(answer, question_type, TYPES, ANSWERS, annotators=1))
optimizer = torch.optim.Adam(nn.ModuleList([backbone, spherical, prior]).parameters(), 1e-2)

for epoch in range(epochs):
    mscd.set_epoch(epoch, epochs)
    _, joint, logits = backbone(image, tokens)
    more = {"question_type": question_type, "euclid_logits": logits, "joint": joint}
    loss = mscd(spherical(joint), prior(answer), answer, **more).total
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

image, tokens, _, answer = toy_data()
with torch.no_grad():
    _, joint, logits = backbone(image, tokens)
    scores = mscd.scores(spherical(joint), logits)
accuracy = (scores.argmax(1) == answer).float().mean()
print(f"accuracy on new toy questions: {accuracy:.0%}")
