"""Imports project files from their text as it is now, the way their project does."""

import ast
import hashlib
import importlib
import importlib.util
import io
import itertools
import linecache
import marshal
import os
import sys
from dataclasses import replace
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from maskwright.model.cache import Cache
from maskwright.model.job import Job
from maskwright.runtime.capture.missing import MissingModules
from maskwright.runtime.capture.notebook_run import NotebookRun
from maskwright.runtime.capture.rewriting import with_hooks
from maskwright.runtime.capture.top_level import TopLevel
from maskwright.runtime.patches import Patches
from maskwright.workspace import notebooks
from maskwright.workspace.files import Workspace
from maskwright.workspace.origins import cache_folder, is_project_file, real_path
from maskwright.workspace.text import SourceText


class Importer:
    def __init__(self, job: Job, cache: Cache, missing: MissingModules) -> None:
        self._texts = dict(job.texts)
        self.files: set[str] = set()
        self.top_level = TopLevel(job.path, missing, self._is_own)
        self._root = Path(job.root)
        self._cache = cache
        self._index = Workspace().index
        self._no_bytecode = sys.dont_write_bytecode
        self._bytecode_folder = str(cache_folder() / "bytecode")
        self._written: dict[str, CodeType] = {}  # the modules that a notebook's cells write
        self._loaded: set[str] = set()  # files given to `load`, which may lie among libraries
        self._packages: tuple[str, ...] = ()  # the folders of their top packages

    def install(self, patches: Patches) -> None:
        patches.wrap(SourceFileLoader, "get_code", self._get_code)
        patches.wrap(SourceFileLoader, "exec_module", self._exec_module)
        patches.wrap(SourceFileLoader, "get_data", self._get_data)
        patches.set(sys, "dont_write_bytecode", True)
        patches.set(sys, "path", list(sys.path))
        patches.set(sys, "argv", list(sys.argv))
        patches.callback(self._forget, len(sys.modules), sys.modules["__main__"])

    def load(self, path: str, as_main: bool) -> ModuleType:
        self._loaded.add(path)
        base, name = self._locate(Path(path))
        self._extend_path(Path(path), base, as_main)
        sys.argv = [path]
        package = name.rpartition(".")[0]
        module, top = self._index.module(path), package.partition(".")[0]
        self._packages += (f"{base / top}{os.sep}",) if top else ()
        if package and (not as_main or module.imports_relatively or module.imports_package(top)):
            self._import_packages(package)
        if not as_main and self._is_importable(name, path):
            return importlib.import_module(name)
        return self._execute(path, "__main__" if as_main else _unused(name), package)

    def _import_packages(self, package: str) -> None:
        """Any failure in them is excused: they often need more than the file does."""
        names = list(itertools.accumulate(package.split("."), "{}.{}".format))
        self.top_level.packages = set(names)
        try:
            for name in names:
                if name not in sys.modules and importlib.util.find_spec(name):
                    importlib.import_module(name)
        finally:
            self.top_level.packages = set()

    def _is_own(self, path: str) -> bool:
        return is_project_file(path) or path in self._loaded or path.startswith(self._packages)

    def _exec_module(self, original: Any, loader: SourceFileLoader, module: ModuleType) -> None:
        if self._is_own(loader.path) and real_path(loader.path) not in self._written:
            self._run(loader.get_code(module.__name__), vars(module))  # type: ignore[arg-type]
        else:
            original(loader, module)

    def _run(self, code: CodeType, names: dict[str, Any]) -> None:
        path = code.co_filename
        self.top_level.run(code, names, lambda: ast.parse(with_hooks(self._data(path), path)).body)

    def _locate(self, file: Path) -> tuple[Path, str]:
        """The folder that the project imports from, and the file's dotted name from there."""
        base = file.parent
        for folder in file.parents:
            if not folder.name.isidentifier():
                break
            if (folder / "__init__.py").exists():
                base = folder.parent
            elif folder == self._root or folder.name == "src" or self._root not in folder.parents:
                break  # inside a project, a package may have folders with no __init__.py
        is_loose = base == file.parent and self._root in base.parents
        if is_loose and self._index.module(str(file)).imports_relatively:
            base = self._root / "src" if self._root / "src" in base.parents else self._root
        parts = (*file.parent.relative_to(base).parts, file.stem.replace(".", "_"))
        return base, ".".join(parts[:-1] if parts[-1] == "__init__" else parts)

    def _extend_path(self, file: Path, base: Path, as_main: bool) -> None:
        first = [base, self._root / "src", self._root]
        # A package's own folder would let its modules shadow libraries, so it comes last.
        sys.path[:0] = [
            str(f) for f in dict.fromkeys(first) if f.is_dir() and str(f) not in sys.path[:3]
        ]
        if as_main and str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))

    def _is_importable(self, name: str, path: str) -> bool:
        """Whether `import name` gives this very file."""
        try:
            spec = importlib.util.find_spec(name)
        except ValueError:
            return False
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            return False
        return spec is not None and spec.origin is not None and real_path(spec.origin) == path

    def _execute(self, path: str, name: str, package: str) -> ModuleType:
        module = sys.modules[name] = ModuleType(name)
        module.__file__, module.__package__ = path, package or None
        self._run_file(path, vars(module))
        return module

    def _run_file(self, path: str, names: dict[str, Any]) -> None:
        if path.endswith(notebooks.SUFFIX):
            self.files.add(path)
            NotebookRun(self._source(path), names, self._written, self._run_file).run(
                self.top_level
            )
        elif path in self._written:
            exec(self._written[path], names)
        else:
            self._run(self._compile(path), names)

    def _source(self, path: str) -> SourceText:
        """A text that is not the file's bytes. Triton reads kernels through `linecache`."""
        source = SourceText.read(path)
        source = replace(source, text=self._texts.get(path, source.text))
        lines = io.StringIO(source.text, newline=None).readlines()
        linecache.cache[path] = len(source.text), None, lines, path
        return source

    def _data(self, path: str) -> bytes:
        if path not in self._texts:
            return Path(path).read_bytes()
        source = self._source(path)
        return source.text.encode(source.encoding)

    def _get_data(self, original: Any, loader: SourceFileLoader, path: str) -> Any:
        """For loaders that compile a file in their own way, as that of test files does."""
        return self._data(path) if path in self._texts else original(loader, path)

    def _get_code(self, original: Any, loader: SourceFileLoader, name: str) -> Any:
        if is_project_file(loader.path) or loader.path in self._loaded:
            return self._compile(real_path(loader.path))
        # Without .pyc files each import takes seconds more. Those that are missing go to our store.
        with Patches() as patches:
            if not os.path.exists(importlib.util.cache_from_source(loader.path)):
                patches.set(sys, "pycache_prefix", self._bytecode_folder)
                patches.set(sys, "dont_write_bytecode", self._no_bytecode)
            return original(loader, name)

    def _compile(self, path: str) -> CodeType:
        """A file's code, never from a .pyc, which misses a same-size edit within one second."""
        if path in self._written:
            return self._written[path]
        self.files.add(path)
        linecache.cache.pop(path, None)
        data = self._data(path)
        key = f"code:{sys.flags.optimize}:{path}:{hashlib.sha256(data).hexdigest()}"
        if stored := self._cache.get(key):
            code: CodeType = marshal.loads(stored)
            return code
        code = compile(with_hooks(data, path), path, "exec", dont_inherit=True)
        self._cache.put(key, marshal.dumps(code), lasting=True)
        return code

    def _forget(self, modules_before: int, main: ModuleType) -> None:
        """Drop the project's modules, so that the next check imports them afresh."""
        sys.modules["__main__"] = main
        for name in list(itertools.islice(sys.modules, modules_before, None)):
            if self._is_ours(sys.modules[name]):
                del sys.modules[name]
        for folder in list(sys.path_importer_cache):
            if is_project_file(os.path.join(folder, "any.py")):
                del sys.path_importer_cache[folder]

    def _is_ours(self, module: ModuleType) -> bool:
        members = getattr(module, "__dict__", {})
        if file := members.get("__file__"):
            return file in self._loaded or is_project_file(file)
        folders = getattr(members.get("__path__"), "_path", ())  # of a namespace package
        return any(map(is_project_file, folders))


def _unused(name: str) -> str:
    """A module name that takes no other module's place."""
    while name in sys.modules or name in sys.stdlib_module_names:
        name += "_"
    return name
