"""Autotuned graph and data-mining kernels, in a pipeline that sizes its own jobs.

Each name's module is imported when the name is first used, so importing the package is quick.
"""

from importlib import import_module

__version__ = "0.1.0"

_SUBPACKAGES = ("graph", "history", "mining", "phases", "placement", "reserve")
_MODULES = {
    "TranslationError": "errors",
    "describe": "registry",
    "phase": "markers",
    "reduction": "reductions",
    "snakefile": "study.config",
}

__all__ = [*_MODULES, *_SUBPACKAGES]

TYPE_CHECKING = False  # Importing typing would double the import's cost.
if TYPE_CHECKING:
    from phasefit.errors import TranslationError as TranslationError
    from phasefit.markers import phase as phase
    from phasefit.reductions import reduction as reduction
    from phasefit.registry import describe as describe
    from phasefit.study.config import snakefile as snakefile


def __getattr__(name: str) -> object:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
