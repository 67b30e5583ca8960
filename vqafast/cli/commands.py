"""The commands. Each imports its job when it runs, so that `--help` and `score` need no torch."""

import contextlib
import json as json_text
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from vqafast.cli.tables import print_accuracies, print_findings, print_profile, print_runs
from vqafast.errors import VqaError

app = App(
    name="vqafast",
    help="Train and evaluate debiased Visual Question Answering models.",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)

Files = Annotated[list[Path], Parameter(consume_multiple=True)]
Evaluator = Literal["2021", "2017"]
Precision = Literal["auto", "bf16", "fp16", "fp32"]


def _given(**flags: object) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


@app.command(sort_key=0)
def demo(
    *, out: Path | None = None, seed: int = 0, shuffle_features: bool = False, device: str = "auto"
) -> None:
    """Compare UpDn, DCCE and MSCD on a small synthetic dataset, with no download.

    Args:
        out: A new folder that keeps the data and the runs. By default nothing is kept.
        seed: Seeds the data and the training.
        shuffle_features: A control: pair every question with another scene's features.
        device: auto, cpu, cuda or cuda:N.
    """
    from vqafast.demo.run import demo as run_demo

    with contextlib.ExitStack() as stack:
        folder = out or stack.enter_context(tempfile.TemporaryDirectory())
        print_runs(run_demo(folder, seed=seed, shuffle_features=shuffle_features, device=device))
    print("The data is synthetic: generated scenes whose answer priors are reversed at test time.")
    print("These figures show the methods at work; they are not VQA-CP results.")
    if shuffle_features:
        print("The features were shuffled, so whatever is scored here comes from priors alone.")


@app.command(sort_key=1)
def extract(
    images: Path, /, *, out: Path, model: str = "resnet50.a1_in1k", device: str = "auto"
) -> None:
    """Turn a folder of pictures into 36 x 2048 features.

    Args:
        images: The folder; subfolders are included.
        out: The HDF5 file to write.
        model: A timm convolutional network.
        device: auto, cpu, cuda or cuda:N.
    """
    from vqafast.data.extract import extract as run_extract

    count = run_extract(images, out, model=model, device=device)
    print(f"Wrote the features of {count:,} pictures to {out}")


@app.command(sort_key=2)
def prepare(
    *,
    train: Files,
    test: Files,
    features: Files,
    out: Path,
    glove: Path | None = None,
    min_answer_count: int | None = None,
) -> None:
    """Check questions, answers and features, and convert them to a dataset.

    Args:
        train: Official question and annotation files, or flat JSON records.
        test: The same for the test split.
        features: Bottom-up TSV files, or the HDF5 of `extract`.
        out: The new dataset folder.
        glove: A GloVe text file to start the word embeddings from.
        min_answer_count: Keep answers seen this often. Default: 9, or 1 below 100,000 questions.
    """
    from vqafast.data.prepare import prepare as run_prepare

    made = run_prepare(train, test, features, out, glove=glove, min_answer_count=min_answer_count)
    print(f"Prepared {out}")
    print(f"  {made.training_questions:,} training and {made.test_questions:,} test questions")
    print(f"  features of {made.images:,} images")
    print(
        f"  {made.answers:,} answers, {made.question_types:,} question types, {made.words:,} words"
    )
    if glove is not None:
        print(f"  {made.words_with_vectors:,} of the words have a GloVe vector")
    if made.repeated_in_test:
        print(
            f"  dropped {made.repeated_in_test:,} training questions that are also test questions"
        )
    if made.without_known_answer:
        print(
            f"  training will skip {made.without_known_answer:,} questions with only rare answers"
        )


@app.command(sort_key=3)
def train(
    dataset: Path,
    /,
    *,
    method: str,
    out: Path,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    group_by_image: bool = False,
    seed: int = 0,
    config: Path | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    reference: bool = False,
    no_graph: bool = False,
    resident_gb: float | None = None,
) -> None:
    """Train a method, and score its last checkpoint on the test split.

    Args:
        dataset: A folder that `prepare` wrote.
        method: updn, dcce or mscd.
        out: The new run folder.
        epochs: Default: the method's. Its schedules stretch to fit.
        batch_size: Default: the method's.
        learning_rate: The peak rate. Default: the method's.
        group_by_image: Keep an image's questions in one batch: faster, but less well mixed.
        seed: Seeds the weights, the batches and the dropout.
        config: A TOML file of recipe settings; flags go over it.
        device: auto, cpu, cuda or cuda:N.
        precision: auto is bf16 where that is fast, else fp16 on a GPU and fp32 on a CPU.
        reference: Compute in plain PyTorch instead of the fused kernels.
        no_graph: On a GPU, launch each kernel singly instead of replaying a CUDA graph.
        resident_gb: How much of the features stays on the device. Default: on a GPU, what fits.
    """
    from vqafast.devices import keep_freed_memory
    from vqafast.training.train import train as run_train

    keep_freed_memory()
    settings = _given(
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        group_by_image=group_by_image or None,
    )
    evaluation = run_train(
        dataset,
        method,
        out,
        seed=seed,
        config=config,
        device=device,
        precision=precision,
        fused=not reference,
        graph=not no_graph,
        resident_gb=resident_gb,
        **settings,
    )
    print_runs({method: evaluation.metrics})
    print(f"The checkpoint, metrics and results are in {out}")


@app.command(sort_key=4)
def evaluate(
    run: Path,
    dataset: Path | None = None,
    /,
    *,
    out: Path | None = None,
    evaluator: Evaluator = "2021",
    json: bool = False,
    device: str = "auto",
    precision: Precision = "auto",
) -> None:
    """Score a run's checkpoint on a dataset's test split.

    Args:
        run: A folder that `train` wrote.
        dataset: Default: the one that the run trained on.
        out: A new folder for metrics.json and results.json.
        evaluator: The version of the official evaluator.
        json: Print the metrics as JSON.
        device: auto, cpu, cuda or cuda:N.
        precision: auto is bf16 where that is fast, else fp16 on a GPU and fp32 on a CPU.
    """
    from vqafast.evaluation.evaluate import evaluate as run_evaluate

    evaluation = run_evaluate(
        run, dataset, out=out, evaluator=evaluator, device=device, precision=precision
    )
    if json:
        print(json_text.dumps(evaluation.metrics, indent=2))
    else:
        print_runs({run.resolve().name: evaluation.metrics})


@app.command(sort_key=5)
def score(
    *,
    annotations: Path,
    results: Path,
    evaluator: Evaluator = "2021",
    json: bool = False,
    per_question: bool = False,
) -> None:
    """Compute the official VQA accuracy of a results file.

    Args:
        annotations: An official annotations file, or flat JSON records.
        results: A JSON list of question_id and answer.
        evaluator: The version of the official evaluator.
        json: Print JSON, with the accuracy by question type too.
        per_question: Print that JSON with each question's accuracy added.
    """
    from vqafast.evaluation.score import score as run_score

    accuracy = run_score(annotations, results, evaluator=evaluator, per_question=per_question)
    if json or per_question:
        print(json_text.dumps(accuracy, indent=2))
    else:
        print_accuracies({results.name: accuracy})


@app.command(sort_key=6)
def profile(
    dataset: Path,
    /,
    *,
    method: str,
    steps: int = 10,
    trace: Path | None = None,
    nvtx_only: bool = False,
    batch_size: int | None = None,
    config: Path | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    reference: bool = False,
) -> None:
    """Show where a training step spends its time, stage by stage.

    Args:
        dataset: A folder that `prepare` wrote.
        method: updn, dcce or mscd.
        steps: How many steps to average.
        trace: A new JSON file for a trace that Perfetto opens.
        nvtx_only: Mark the stages for Nsight, and leave torch's profiler off.
        batch_size: Default: the method's.
        config: A TOML file of recipe settings; flags go over it.
        device: auto, cpu, cuda or cuda:N.
        precision: auto is bf16 where that is fast, else fp16 on a GPU and fp32 on a CPU.
        reference: Compute in plain PyTorch instead of the fused kernels.
    """
    from vqafast.devices import keep_freed_memory
    from vqafast.training.profile import profile as run_profile

    keep_freed_memory()
    found = run_profile(
        dataset,
        method,
        steps=steps,
        trace=trace,
        nvtx_only=nvtx_only,
        config=config,
        device=device,
        precision=precision,
        fused=not reference,
        **_given(batch_size=batch_size),
    )
    print_profile(found)
    if trace is not None:
        print(f"Open {trace} at https://ui.perfetto.dev")


@app.command(sort_key=7)
def doctor(*, device: str = "auto") -> None:
    """Show which backend each op uses here, and check it against its reference.

    Args:
        device: auto, cpu, cuda or cuda:N.
    """
    from vqafast.devices import choose_hardware
    from vqafast.diagnosis import diagnose, versions

    hardware = choose_hardware(device)
    print(", ".join(f"{name} {version}" for name, version in versions().items()))
    print(f"Training would use {hardware.name} in {hardware.precision}.")
    findings = diagnose(device)
    print_findings(findings)
    if any(fault for finding in findings for fault in finding.faults.values()):
        raise VqaError("some fused ops disagree with their references; train with --reference")
