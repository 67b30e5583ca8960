"""The part of a recipe that a backbone is built from."""

from typing import Annotated

import msgspec

Count = Annotated[int, msgspec.Meta(ge=1)]
Whole = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[float, msgspec.Meta(gt=0)]
NonNegative = Annotated[float, msgspec.Meta(ge=0)]
Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Architecture(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The defaults are UpDn's with GloVe; another backbone has a subclass, to change or add any."""

    backbone: str = "glove"
    embedding_width: Count = 300
    hidden: Count = 1024
    attention_dropout: Probability = 0.2
    classifier_dropout: Probability = 0.5
    top_answers: Whole = 0
    """Answer with this many of the training split's commonest answers; 0 keeps the dataset's."""
