"""The sweep job: trains what is missing of a table's rows, then reports them."""

import re
import zlib
from collections.abc import Mapping, Sequence
from inspect import signature
from pathlib import Path
from typing import Any

from vqafast.console import console
from vqafast.errors import VqaError, some
from vqafast.files import PathLike
from vqafast.reporting.report import Report, report
from vqafast.reporting.runs import MOST_ROWS
from vqafast.sweeps.tables import TABLES, Row
from vqafast.team import launched_team
from vqafast.training.job import make_plan
from vqafast.training.seeds import train_seeds
from vqafast.training.train import train


def sweep(
    table: str,
    dataset: PathLike,
    out: PathLike,
    *,
    seeds: Sequence[int] = (0,),
    only: Sequence[str] | None = None,
    add: Mapping[str, Row] = {},
    config: PathLike | None = None,
    **options: Any,
) -> Report | None:
    """Trains each row of `table` into `out`/runs, and writes their report into `out`/`table`.

    Finished runs are skipped and unfinished ones resumed, so tables with one `out` share runs.
    `only` names the rows to keep, and `add` has further ones. `config` and `options` are `train`'s,
    for every row. Under torchrun, only the first process gets the report.
    """
    rows = _chosen_rows(table, only, add)
    varied = {key for row in TABLES[table].values() for key in row.settings}
    _check_settings(rows, varied, dataset, config, options)
    folders = {name: Path(out, "runs", _folder_name(row)) for name, row in rows.items()}
    leads = launched_team().leads
    for number, (name, row) in enumerate(rows.items(), 1):
        if leads:
            console.print(f"Row {number} of {len(rows)}: {name}")
        settings = {**options, **row.settings, "config": config, "resume": True}
        train_seeds(dataset, row.method, folders[name], seeds, **settings)
    if not leads:
        return None
    runs = {name: [folder / f"seed-{seed}" for seed in seeds] for name, folder in folders.items()}
    return report(
        runs,
        Path(out, table),
        baseline=next(iter(rows)),
        dataset=dataset,
        title=table,
        overwrite=True,
    )


def _chosen_rows(table: str, only: Sequence[str] | None, add: Mapping[str, Row]) -> dict[str, Row]:
    if table not in TABLES:
        raise VqaError(f"unknown table {table!r}; choose one of {', '.join(TABLES)}")
    rows = TABLES[table]
    if only is not None:
        if unknown := [name for name in only if name not in rows]:
            raise VqaError(f"{table} has no row {some(unknown)}; its rows are {list(rows)}")
        rows = {name: row for name, row in rows.items() if name in only}
    if not 1 <= len(rows := rows | dict(add)) <= MOST_ROWS:
        raise VqaError(f"a sweep has 1 to {MOST_ROWS} rows, not {len(rows)}")
    return rows


def _check_settings(
    rows: Mapping[str, Row],
    varied: set[str],
    dataset: PathLike,
    config: PathLike | None,
    options: Mapping[str, Any],
) -> None:
    """Before any training, so that a fault in the last row does not wait behind the others."""
    shared = {key: options[key] for key in options.keys() - signature(train).parameters.keys()}
    for name, row in rows.items():
        try:
            plan = make_plan(dataset, row.method, config, shared | dict(row.settings))
        except VqaError as error:
            raise VqaError(f"row {name!r}: {error}") from error
        # A row that leaves such a key out means the default, and would lose its meaning.
        default = plan.method.recipe_type()
        for key in sorted(varied - row.settings.keys()):
            if getattr(plan.recipe, key, None) != getattr(default, key, None):
                raise VqaError(f"the table's rows differ in {key}, so it cannot be set for all")


def _folder_name(row: Row) -> str:
    """The same for the same row of any table."""
    name = ",".join([row.method, *(f"{key}={row.settings[key]}" for key in sorted(row.settings))])
    plain = re.sub(r"[^\w,=.-]|^\.", "_", name, flags=re.ASCII)[:200]
    return name if plain == name else f"{plain}-{zlib.crc32(name.encode()):08x}"
