"""Answers new questions with a trained run: a file of them, or one about one picture."""

from vqafast.prediction.answer import Candidate, Prediction
from vqafast.prediction.predictor import Predictor

__all__ = ["Candidate", "Prediction", "Predictor"]
