"""The distributions of an outcome. Each module here holds one, as its `FAMILY`, and is found without being listed."""

import importlib
import pkgutil
import re

from rlmem.core.errors import RlmemError
from rlmem.mixed.families.base.family import Family

_MODULES = [
    importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__) if not each.ispkg
]
FAMILIES: dict[str, type[Family]] = {module.FAMILY.name: module.FAMILY for module in _MODULES}


def family_named(name: object) -> type[Family]:
    """Only a known other name gets a suggestion. The nearest spelling is often another model, as for "nbinom2"."""
    if isinstance(name, str) and name in FAMILIES:
        return FAMILIES[name]
    plain = re.sub(r"[\W_]", "", str(name)).casefold()
    meant = [each.name for each in FAMILIES.values() if plain in (each.name.replace("_", ""), *each.other_names)]
    guess = f'Did you mean "{meant[0]}"? ' if meant else ""
    listed = ", ".join(f'"{each}"' for each in FAMILIES)
    raise RlmemError(f'family: "{name}" is unknown. {guess}The choices are {listed}.')
