"""The import job: from a research checkpoint and its vocabularies to a run folder."""

from pathlib import Path

import msgspec
import torch

from vqafast.checkpoint import Origin, save_checkpoint
from vqafast.console import console
from vqafast.data.batches import Batch
from vqafast.data.lists import load_values, read_answer_list
from vqafast.data.vocabulary import OTHER_TYPE, Vocabulary
from vqafast.errors import VqaError, some
from vqafast.files import PathLike, new_folder, refuse_to_overwrite, write_json
from vqafast.importing.weights import Weights, read_weights
from vqafast.methods import Method, method_named
from vqafast.training.run_folder import CONFIG

_EMBEDDING = "backbone.w_emb.emb.weight"
_PROJECTION = "backbone.v_att.v_proj.main.0.weight_v"
_CLASSIFIER = "backbone.classifier.main.3.weight_v"
_CLOSED_OPENINGS = "is the", "is this", "is there", "are there", "does the"


def import_checkpoint(
    checkpoint: PathLike, dictionary: PathLike, answers: PathLike, out: PathLike
) -> Method:
    """Writes the run `out`, for `evaluate` and `predict`, and returns its model.

    `checkpoint` is an UpDn, LMH or RMLVQA file, and `dictionary` and `answers` are the word and
    answer lists that it was trained with. Reading them runs no code from them.
    """
    refuse_to_overwrite(Path(out))
    lists = _read_words(Path(dictionary)), read_answer_list(Path(answers))
    vocabulary = Vocabulary(*lists, [OTHER_TYPE])
    weights = read_weights(Path(checkpoint))
    words, embedding_width = _shape(checkpoint, weights, _EMBEDDING)
    hidden, feature_width = _shape(checkpoint, weights, _PROJECTION)
    for path, kind, listed, trained in [
        (dictionary, "words", vocabulary.words, words - 1),
        (answers, "answers", vocabulary.answers, _shape(checkpoint, weights, _CLASSIFIER)[0]),
    ]:
        if len(listed) != trained:
            raise VqaError(
                f"{path} has {len(listed):,} {kind}, but {checkpoint} was trained with {trained:,}"
            )
    method = method_named(weights.method)
    recipe = method.recipe_type(embedding_width=embedding_width, hidden=hidden)
    model = method(recipe, vocabulary, feature_width).eval()
    _fill(checkpoint, model, weights)
    if _answers_at_random(model):
        console.print(
            f'warning: the model does not answer "{_CLOSED_OPENINGS[0]} ..." with yes or no, so '
            f"{answers} is probably not in the order that it was trained with"
        )
    origin = Origin(weights.method, dataset="", seed=0, precision="fp32")
    with new_folder(Path(out)) as folder:
        save_checkpoint(folder, model, origin)
        write_json(folder / CONFIG, origin.config(recipe), indent=2)
    return model


def _read_words(path: Path) -> list[str]:
    """dictionary.pkl or .json: a mapping of the words to their ids, and their list."""
    try:
        ids, words = msgspec.convert(load_values(path), tuple[dict[str, int], list[str]])
    except msgspec.ValidationError as error:
        raise VqaError(f"{path} is not the research code's dictionary: {error}") from error
    if [ids.get(word) for word in words] != list(range(len(ids))):
        raise VqaError(f"{path}: its mapping and its list number the words differently")
    return words


def _shape(path: PathLike, weights: Weights, key: str) -> torch.Size:
    tensor = weights.tensors.get(key)
    if tensor is None or tensor.ndim != 2 or not tensor.numel():
        raise _foreign(path, "has no matrix", [key])
    return tensor.shape


def _fill(path: PathLike, model: Method, weights: Weights) -> None:
    """The loss's tables stay empty: the files lack them, and answering does not need them."""
    given, own = weights.tensors, dict(model.named_parameters())
    if missing := [key for key in own if key not in given]:
        raise _foreign(path, "lacks", missing)
    if extra := [key for key in given if key not in own]:
        raise _foreign(path, "also has", extra)
    if misshapen := [key for key in own if given[key].shape != own[key].shape]:
        raise _foreign(path, "has another shape for", misshapen)
    model.load_state_dict(given, strict=False)
    if diverged := [key for key, parameter in own.items() if not parameter.isfinite().all()]:
        raise VqaError(f"{path} has weights that are not finite: {some(diverged)}")


def _foreign(path: PathLike, fault: str, keys: list[str]) -> VqaError:
    names = some([key.removeprefix("backbone.") for key in keys])
    return VqaError(f"{path} is not an UpDn or RMLVQA checkpoint: it {fault} {names}")


@torch.no_grad()
def _answers_at_random(model: Method) -> bool:
    """An answer list of the right length in another order loads cleanly, and gives nonsense."""
    vocabulary = model.vocabulary
    openings = [text for text in _CLOSED_OPENINGS if set(text.split()) <= set(vocabulary.words)]
    if not openings or not {"yes", "no"} <= set(vocabulary.answers):
        return False
    first = torch.zeros(len(openings), dtype=torch.int64)
    tokens = torch.from_numpy(vocabulary.encode(openings)).long()
    blank = torch.full((1, 1, model.feature_width), 0.5)
    ranked = model.scores(Batch(blank, None, first, tokens, first)).argsort(1, descending=True)
    return {"yes", "no"}.isdisjoint(vocabulary.answers[at] for at in ranked[:, :5].flatten())
