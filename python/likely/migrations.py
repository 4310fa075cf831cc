"""What lets the pickles of earlier releases open."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

#: The modules that those pickles name, and where their contents are now.
_MOVED = {
    "likely.distributions.laws": "likely.distributions.families",
    "likely.regression.hypotheses": "likely.regression.inference.hypotheses",
}


class _MovedModules:
    """An import hook that answers for a moved module with the members of its successor."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        for old, new in _MOVED.items():
            if f"{name}.".startswith(f"{old}."):
                successor = name.replace(old, new, 1)
                return ModuleSpec(name, self, loader_state=successor, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        members = vars(importlib.import_module(module.__spec__.loader_state))
        vars(module).update({k: v for k, v in members.items() if not k.startswith("__")})


sys.meta_path.append(_MovedModules())
