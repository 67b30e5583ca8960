"""What each process of test_team.py runs, under torchrun: python team_member.py DATASET FOLDER"""

import sys
from pathlib import Path

import torch

from tests.test_graph import captured
from tests.test_resume import stop_before_epoch
from tests.test_team import SMALL, UNEVEN, WITHOUT_DROPOUT
from vqafast.cli.main import main
from vqafast.errors import VqaError
from vqafast.evaluation import answers
from vqafast.training import train as training
from vqafast.training.train import train

dataset, folder = sys.argv[1], Path(sys.argv[2])
answers._BATCH_SIZE = 16
for name, batch_size in UNEVEN.items():
    train(dataset, "updn", folder / name, **WITHOUT_DROPOUT | {"batch_size": batch_size})
train(dataset, "updn", folder / "reference", fused=False, **WITHOUT_DROPOUT)

train(dataset, "mscd", folder / "unbroken", **SMALL)
stop_before_epoch(2, dataset, "mscd", folder / "resumed", **SMALL)
train(dataset, "mscd", folder / "resumed", resume=True, **SMALL)
main(["evaluate", str(folder / "resumed"), "--device", "cpu", "--json"])

rank = torch.distributed.get_rank()
for out, options in {"resumed": {}, "different": {"seed": rank}}.items():
    try:
        train(dataset, "mscd", folder / out, **SMALL, **options)
    except VqaError as error:
        (folder / f"{out}-{rank}.txt").write_text(str(error))

training.can_capture, training.captured = lambda _: True, captured
train(dataset, "updn", folder / "captured", **WITHOUT_DROPOUT)
