"""The records of a user's file, whatever its format, and the columns that they use."""

from vqafast.data.tables.values import QuestionId

__all__ = ["QuestionId"]
