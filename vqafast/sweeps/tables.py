"""The rows of the papers' tables. The first of each is its baseline."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Row(NamedTuple):
    method: str
    settings: Mapping[str, Any] = {}
    """Only those that differ from the method's defaults, so that tables can share a run."""


def _dcce(shortcut: str, distribution: str) -> Row:
    branches = {"shortcut": shortcut, "distribution": distribution}
    return Row("dcce", {key: mode for key, mode in branches.items() if mode != "tie"})


def _mscd(*parts: Mapping[str, Any], **settings: Any) -> Row:
    return Row("mscd", {key: value for part in parts for key, value in part.items()} | settings)


_NO_BDC, _NO_PDC = {"contrastive_weight": 0}, {"kl_weight": 0}
_NO_EDL = {"counterexample_weight": 0}
_EUCLIDEAN = {"constraint_space": "euclidean"}

TABLES: dict[str, dict[str, Row]] = {
    "methods": {
        "updn": Row("updn"),
        "rubi": Row("rubi"),
        "lmh": Row("lmh"),
        "cfvqa (sum)": Row("cfvqa"),
        "cfvqa (harmonic)": Row("cfvqa", {"fusion": "harmonic"}),
        **{name: Row(name) for name in ("pwvqa", "gge", "adavqa", "rmlvqa", "ssl", "dcce", "mscd")},
    },
    "dcce-table4": {
        f"S {shortcut}, D {distribution}": _dcce(shortcut, distribution)
        for shortcut, distribution in [
            *[("off", "off"), ("nie", "off"), ("tie", "off"), ("off", "nie"), ("off", "tie")],
            *[("nie", "nie"), ("nie", "tie"), ("tie", "nie"), ("tie", "tie")],
        ]
    },
    "dcce-table5": {
        "neither": _dcce("off", "off"),
        "shortcut": _dcce("tie", "off"),
        "distribution": _dcce("off", "tie"),
    },
    "mscd-table2": {
        "baseline": _mscd(_NO_BDC, _NO_PDC, _NO_EDL, margin=False),
        "AMM": _mscd(_NO_BDC, _NO_PDC, _NO_EDL),
        "AMM + BDC": _mscd(_NO_PDC, _NO_EDL),
        "AMM + PDC": _mscd(_NO_BDC, _NO_EDL),
        "AMM + BDC + PDC": _mscd(_NO_EDL),
        "AMM + BDC + PDC + EDL": _mscd(),
    },
    "mscd-table3": {
        "Euclidean BDC": _mscd(_EUCLIDEAN, _NO_PDC, _NO_EDL),
        "Euclidean BDC + PDC": _mscd(_EUCLIDEAN, _NO_EDL),
        "Euclidean BDC + PDC + EDL": _mscd(_EUCLIDEAN),
        "BDC": _mscd(_NO_PDC, _NO_EDL),
        "BDC + PDC": _mscd(_NO_EDL),
        "BDC + PDC + EDL": _mscd(),
        **{
            f"MCI from epoch {epoch}": _mscd() if epoch == 8 else _mscd(counterexample_epoch=epoch)
            for epoch in (3, 5, 8, 10, 15)
        },
    },
    "mscd-table4": {
        f"PDC weight {weight}": _mscd(_NO_EDL, {} if weight == 1 else {"kl_weight": weight})
        for weight in (-1, -0.1, 0.1, 0.5, 1)
    },
}
