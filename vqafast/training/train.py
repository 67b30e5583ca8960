"""The training job: from a prepared dataset to a run folder."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from vqafast.checkpoint import Origin, Progress, read_checkpoint, take_checkpoint
from vqafast.console import console
from vqafast.errors import VqaError
from vqafast.evaluation.answers import soft_accuracy
from vqafast.evaluation.evaluate import Evaluation, evaluate_model
from vqafast.evaluation.fingerprint import feature_checksums, fingerprint
from vqafast.evaluation.holdout import VALIDATION_SHARE
from vqafast.evaluation.metric import EVALUATORS
from vqafast.files import PathLike
from vqafast.team import joined
from vqafast.training.first_batch import check_first_batch
from vqafast.training.graph import can_capture, captured
from vqafast.training.job import Job, make_plan
from vqafast.training.log import Epoch, RunLog, check_tensorboard
from vqafast.training.loop import fit
from vqafast.training.randomness import fixed_order_sums
from vqafast.training.run_folder import RunFolder
from vqafast.training.step import Step, TrainingStep
from vqafast.training.team_step import TeamStep


def train(
    dataset: PathLike,
    method: str,
    out: PathLike,
    *,
    seed: int = 0,
    config: PathLike | None = None,
    validation: float = VALIDATION_SHARE,
    test_each_epoch: bool = False,
    evaluator: str | int = "2021",
    resume: bool = False,
    overwrite: bool = False,
    tensorboard: bool = False,
    device: str = "auto",
    precision: str = "auto",
    deterministic: bool = False,
    fused: bool = True,
    graph: bool = True,
    resident_gb: float | None = None,
    **settings: Any,
) -> Evaluation:
    """Trains `method`, writes the run folder `out`, and scores the last model on the test split.

    `settings`, such as epochs=10, go over the TOML file `config`, which goes over the method's
    default recipe. resume=True starts the run, continues it, or returns its result, as the folder
    calls for. docs/training.md describes the options.
    """
    folder = RunFolder(Path(out), resume, overwrite)
    plan = make_plan(dataset, method, config, settings, seed, validation)
    data = plan.data
    if str(evaluator) not in EVALUATORS:
        raise VqaError(f"unknown evaluator {evaluator!r}; choose {' or '.join(EVALUATORS)}")
    if test_each_epoch and not data.has_answers("test"):
        raise VqaError(f"--test-each-epoch: the test questions of {dataset} have no answers")
    if tensorboard:
        check_tensorboard()

    with ExitStack() as stack:
        team, hardware = stack.enter_context(joined(device, precision))
        origin = Origin(
            method.lower(),
            str(data.folder.resolve()),
            seed,
            hardware.precision,
            float(validation),
            test_each_epoch,
            fingerprint(data),
            feature_checksums(data),
            data.features.extractor,
        )
        described = origin.config(plan.recipe)
        if not team.agrees_on(described | {"dataset": None}):
            raise VqaError("the processes were given different data or settings")
        team.from_leader(lambda: folder.check(described))
        if resume and team.from_leader(lambda: folder.is_finished):
            console.print(f"{out} is already finished")
            return team.from_leader(lambda: _stored_result(folder.path, str(evaluator)))

        stack.enter_context(fixed_order_sums(hardware.device, deterministic))
        is_new = team.from_leader(lambda: not (resume and folder.has_checkpoint))
        job = plan.job(hardware, team, fused=fused, resident_gb=resident_gb, pretrained=is_new)
        if fused:
            check_first_batch(job, graph)
        team.from_leader(lambda: stack.enter_context(folder.claimed(described)))
        _announce(job, origin, fused)
        _fit_and_save(job, origin, folder, graph, tensorboard)
        # The checkpoint is in place first, so that a failed evaluation does not cost the training.
        evaluation = evaluate_model(
            job.model, origin, data, job.loader.supply, hardware, evaluator, team
        )
        team.from_leader(lambda: evaluation.write(folder.path))
        return evaluation


def _stored_result(run: Path, evaluator: str) -> Evaluation:
    stored = Evaluation.read(run)
    if (used := stored.metrics.get("evaluator")) != evaluator:
        raise VqaError(
            f"{run} was scored with evaluator {used}; use `vqafast evaluate` for another"
        )
    return stored


def _announce(job: Job, origin: Origin, fused: bool) -> None:
    processes = f"{job.team.size} processes on " if job.team.size > 1 else ""
    console.print(
        f"Training {origin.method} on {len(job.rows):,} questions ({len(job.held_out):,} held out) "
        f"in batches of {job.model.recipe.batch_size}: {processes}{job.hardware.device}, "
        f"{origin.precision}, {'fused' if fused else 'reference'} ops"
    )


def _fit_and_save(
    job: Job, origin: Origin, folder: RunFolder, graph: bool, tensorboard: bool
) -> None:
    model, team, own = job.model, job.team, TrainingStep(job.model, job.hardware)
    history = _restore(job, own, folder)
    if history is None:
        return
    epochs = fit(job, _whole_step(job, own, graph), len(history))
    if not team.leads:
        for epoch in epochs:
            _score(job, origin, epoch)
        return
    with closing(RunLog(folder.path, history, model.recipe.epochs, tensorboard)) as log:
        for epoch in epochs:
            history.append(_score(job, origin, epoch))
            if epoch.epoch < model.recipe.epochs:
                progress = Progress(msgspec.to_builtins(history), own.optimizer.state())
                folder.save_soon(take_checkpoint(folder.path, model, origin, progress))
            log.add(epoch)
        log.finish(history)
    folder.save(take_checkpoint(folder.path, model, origin))


def _restore(job: Job, step: TrainingStep, folder: RunFolder) -> list[Epoch] | None:
    """The epochs done so far, or None if only the evaluation is left."""
    saved = job.team.from_leader(
        lambda: read_checkpoint(folder.path) if folder.has_checkpoint else None
    )
    if saved is None:
        if folder.was_started:
            console.print(f"{folder.path} has no checkpoint yet: resuming at epoch 1")
        return []
    saved.load_into(job.model)
    if (progress := saved.progress) is None:
        console.print(f"{folder.path} has finished training: resuming at its evaluation")
        return None
    step.optimizer.load_state(progress.optimizer)
    console.print(f"{folder.path} is unfinished: resuming at epoch {len(progress.epochs) + 1}")
    return msgspec.convert(progress.epochs, list[Epoch])


def _whole_step(job: Job, own: TrainingStep, graph: bool) -> Step:
    def wrap(step: Step) -> Step:
        return captured(step) if graph and can_capture(own) else step

    return TeamStep(own, job.team, wrap) if job.team.size > 1 else wrap(own)


def _score(job: Job, origin: Origin, epoch: Epoch) -> Epoch:
    model, hardware, team = job.model, job.hardware, job.team
    try:
        if len(job.held_out):
            epoch.validation = soft_accuracy(model, job.loader, hardware, job.held_out, team)
        if origin.test_each_epoch:
            test = job.test_loader
            every_row = np.arange(len(test.split))
            epoch.test_each_epoch = soft_accuracy(model, test, hardware, every_row, team)
    except VqaError as error:
        raise VqaError(f"after epoch {epoch.epoch}, {error}") from error
    return epoch
