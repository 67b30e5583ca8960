"""The official VQA evaluator's normalisation of answers, with its quirks."""

import json
import re
from importlib.resources import files

_MARKS = ';/[]"{}()=+\\_-><@`,?!'
_PUNCTUATION = re.compile(f"[.{re.escape(_MARKS)}]")
_DIGIT_COMMA_DIGIT = re.compile(r"[0-9],[0-9]")
_STRAY_PERIOD = re.compile(r"\.(?![0-9])")
# The evaluator passes a regex flag, worth 32, where the count of replacements belongs.
_MOST_PERIODS = 32
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_SPELLINGS: dict[str, str] = {
    "none": "0",
    **{word: str(number) for number, word in enumerate(_NUMBERS)},
    **json.loads((files("vqafast.data") / "contractions.json").read_bytes())["spellings"],
}
_ARTICLES = frozenset(("a", "an", "the"))


def trim(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


def strip_punctuation(answer: str) -> str:
    if not _PUNCTUATION.search(answer):
        return answer
    has_grouped_digits = _DIGIT_COMMA_DIGIT.search(answer) is not None
    replacements = {
        ord(mark): "" if has_grouped_digits or f"{mark} " in answer or f" {mark}" in answer else " "
        for mark in _MARKS
        if mark in answer
    }
    return _STRAY_PERIOD.sub("", answer.translate(replacements), count=_MOST_PERIODS)


def normalise(answer: str) -> str:
    words = strip_punctuation(trim(answer)).lower().split()
    return " ".join([_SPELLINGS.get(word, word) for word in words if word not in _ARTICLES])
