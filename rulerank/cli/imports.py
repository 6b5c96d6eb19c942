"""An import hook that keeps libraries from loading modules that a command does not use."""

from collections.abc import Container, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


class _EveryName:
    def __contains__(self, name: object) -> bool:
        return True


# Every import is made lazy in these modules and their submodules. One that looks up its imports in
# `globals()`, as pyarrow.compute does, cannot be listed.
_LAZY_PREFIXES = (
    *("dataclasses.", "inspect.", "logging.", "shutil.", "tempfile."),
    *("click.", "msgspec.", "numpy._core.", "numpy.lib.", "numpy.matrixlib.", "pyarrow.util."),
)
# Only some are in these. The core of polars has import cycles, so it must load in its own order.
_LAZY_IMPORTS: dict[str, Container[str]] = {
    "polars": {"polars.catalog.unity", "polars.convert", "polars.io", "polars.io.cloud"},
    "polars.io": _EveryName(),
}


class _LazyImportLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__lazy_modules__"] = _LAZY_IMPORTS.get(self.name, _EveryName())
        super().exec_module(module)


class ImportHook:
    """A finder for `sys.meta_path`."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name == "pandas":  # no command needs it, but pyarrow imports it, which doubles a stage's time
            raise ModuleNotFoundError(name=name)
        if name not in _LAZY_IMPORTS and not f"{name}.".startswith(_LAZY_PREFIXES):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _LazyImportLoader(name, spec.loader.path)
        return spec
