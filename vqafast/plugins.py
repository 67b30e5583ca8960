"""Runs a file that the user names, so that it can register methods and backbones.

Nothing else leads here: a checkpoint stores a registered name, and never a path to code.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from vqafast.errors import VqaError
from vqafast.files import PathLike


def load_plugin(file: PathLike) -> None:
    path = Path(file)
    # The prefix keeps a file such as ssl.py from taking the place of another module.
    spec = spec_from_file_location(f"vqafast_plugin_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise VqaError(f"--plugin {path}: it is not a .py file")
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
