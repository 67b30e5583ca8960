"""A file a command. Each imports its job when it runs, so `--help` and `score` need no torch."""

import pkgutil
from importlib import import_module

for module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{module.name}")
