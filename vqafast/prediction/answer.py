"""What a model makes of one question."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqafast.errors import VqaError
from vqafast.files import PathLike


class Candidate(NamedTuple):
    answer: str
    score: float
    """The method's read-out, which ranks the answers. It is not a calibrated probability."""
    effects: dict[str, float]
    """For a counterfactual method, the score is the "total effect" less the "direct effect"."""


@dataclass(frozen=True)
class Prediction:
    picture: Path
    question_type: str
    candidates: list[Candidate]
    """The best first."""
    unknown_words: list[str]
    dropped_words: list[str]
    """Those past the longest question that the model reads."""
    attention: NDArray[np.float32]
    """[regions], summing to 1."""
    boxes: NDArray[np.float32] | None
    """[regions, 4]: x1, y1, x2, y2 as shares of the picture, if the features had them."""

    @property
    def answer(self) -> str:
        return self.candidates[0].answer

    def draw(self, out: PathLike) -> None:
        """Writes the picture, lit where the model attends, to a new file such as attention.png."""
        from vqafast.prediction.drawing import draw_attention

        if self.boxes is None:
            raise VqaError(
                f"the features of {self.picture} came without boxes or without the picture's size, "
                "so the attention cannot be drawn; give a feature file that has them"
            )
        draw_attention(self.picture, self.boxes, self.attention, Path(out))
