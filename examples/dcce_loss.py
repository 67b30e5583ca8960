"""DCCELoss in a plain PyTorch training loop."""

import torch
from torch import nn
from toy_model import ANSWERS, TYPES, WIDTH, BagOfWords, toy_data

from vqafast.nn import DCCELoss, answer_prior

torch.manual_seed(0)
image, tokens, question_type, answer = toy_data()
backbone, epochs = BagOfWords(), 100

# DCCE adds a question-only branch, a head on that branch, and a gate.
branch, head, gate = nn.Linear(WIDTH, ANSWERS), nn.Linear(ANSWERS, ANSWERS), nn.Linear(WIDTH, 1)
dcce = DCCELoss(answer_prior(answer, question_type, TYPES, ANSWERS))
optimizer = torch.optim.Adam(nn.ModuleList([backbone, branch, head, gate, dcce]).parameters(), 1e-2)

for epoch in range(epochs):
    dcce.set_epoch(epoch, epochs)
    question, joint, logits = backbone(image, tokens)
    shortcut = branch(question.detach())
    bias = {"question_logits": shortcut, "question_type": question_type, "gate": gate(joint)}
    loss = dcce(logits, answer, question_head_logits=head(shortcut), **bias).total
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

image, tokens, question_type, answer = toy_data()
with torch.no_grad():
    question, joint, logits = backbone(image, tokens)
    scores = dcce.scores(
        logits, question_logits=branch(question), question_type=question_type, gate=gate(joint)
    )
accuracy = (scores.argmax(1) == answer).float().mean()
print(f"accuracy on new toy questions: {accuracy:.0%}")
