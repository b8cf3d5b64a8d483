"""The distributions of an outcome. Each module here holds one, as its `FAMILY`, and is found without being listed."""

import importlib
import pkgutil

from rlmem.mixed.families.base.family import Family

_MODULES = [
    importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__) if not each.ispkg
]
FAMILIES: dict[str, type[Family]] = {module.FAMILY.name: module.FAMILY for module in _MODULES}
