"""A digest of all that a kernel's IR depends on, apart from line numbers."""

import dataclasses
import dis
import enum
import hashlib
import os
import re
import sys
from collections.abc import Iterable
from functools import cached_property, lru_cache, partial
from types import BuiltinFunctionType, CodeType, DynamicClassAttribute, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from triton.runtime.jit import ConstexprFunction, JITCallable, JITFunction

from maskwright.model.cache import digest
from maskwright.runtime.absent import Absent
from maskwright.runtime.compat.kernels.definitions import COMMENT_OR_STRING
from maskwright.runtime.compat.kernels.functions import Function, indent_of
from maskwright.workspace.digests import state_of

# What these do is settled by the versions of Triton and Python.
_FIXED = {"triton", "builtins", "math", "operator", "_operator", "functools", "itertools", "typing"}
_PLAIN = (int, float, complex, str, bytes, type(None), tl.dtype, torch.dtype, np.generic, range)
_DOTTED_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*(?:\s*\.\s*\w+)*")
_LITERALS = {int, float, bool, str, type(None)}
# Python code with these, or with an import, may give another result although its text is the same.
_READING = {"open", "eval", "exec", "__import__", "globals", "knobs"}
_IMPORT = dis.opmap["IMPORT_NAME"]
_ABSENT = object()
_COMPILER_VARIABLES = ("TRITON_", "LLVM_", "MLIR_", "NVPTX_", "AMDGCN_", "DISABLE_")


def compiler_versions() -> str:
    """A digest of what fingerprints take as fixed. Triton may be a checkout that is edited."""
    modules = (each for name, each in list(sys.modules.items()) if name.startswith("triton"))
    files = filter(None, (getattr(each, "__file__", None) for each in modules))
    variables = sorted(
        each for each in os.environ.items() if each[0].startswith(_COMPILER_VARIABLES)
    )
    return digest(triton.__version__, torch.__version__, state_of(files), variables)


class Fingerprint:
    """Follows names from a kernel through helpers, globals, closures and constexpr values."""

    def __init__(self, *roots: Any, extending: "Fingerprint | None" = None) -> None:
        self.functions: list[Function] = []  # in a stable order, without Triton's own
        self.globals: list[tuple[dict[str, Any], str, Any]] = []  # those that the functions read
        self.lasting = True  # false where a part is known only by its identity in this process
        self.absent: Absent | None = None  # a stand-in that it reached
        self._seen: dict[int, tuple[int, Any]] = {}
        self._parts: list[str] = []
        if extending is not None:
            self.functions += extending.functions
            self.globals += extending.globals
            self.lasting, self.absent = extending.lasting, extending.absent
            self._seen |= extending._seen
            self._parts.append(extending.digest)
        self._add(roots)
        text = "\0".join(self._parts)
        self.digest: str = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()

    def _add(self, value: Any) -> None:
        if (isinstance(value, _PLAIN) and not isinstance(value, enum.Enum)) or _is_flat(value):
            self._parts.append(f"{type(value).__name__} {value!r}")
        elif isinstance(value, tl.constexpr):
            self._add_all("constexpr", [value.value])
        elif isinstance(value, tuple | list | tl.tuple):
            kind = f"{type(value).__name__}{getattr(value, '_fields', '')}"
            self._add_all(kind, [*value, *_own_members(type(value))])
        elif id(value) in self._seen:
            self._parts.append(f"again {self._seen[id(value)][0]}")
        else:
            self._seen[id(value)] = len(self._seen), value
            self._add_object(value)

    def _add_all(self, kind: str, values: Iterable[Any]) -> None:
        self._parts.append(f"{kind}(")
        for value in values:
            self._add(value)
        self._parts.append(")")

    def _add_object(self, value: Any) -> None:
        if isinstance(value, ModuleType):
            self._parts.append(value.__name__)
            if not _is_fixed(value.__name__):
                self._add_identity(value)
        elif _is_fixed_definition(value):
            self._parts.append(f"{value.__module__}.{value.__qualname__}")
        elif isinstance(value, ConstexprFunction):
            self._add_all("constexpr function", [value.fn])  # it runs as plain Python
        elif isinstance(value, JITFunction):
            self._add_compiled(value)
        elif isinstance(value, FunctionType):
            self._add_python(value)
        elif isinstance(value, type):
            members = [item for item in vars(value).items() if _is_member(*item)]
            self._add_all(value.__qualname__, [value.__bases__, members])
        elif isinstance(value, enum.Enum):
            self._add_all(repr(value), [value.value, *_own_members(type(value))])
        elif isinstance(value, dict):
            self._add_all("dict", value.items())
        elif isinstance(value, set | frozenset):
            self._add_all("set", sorted(value, key=repr))
        elif isinstance(value, staticmethod | classmethod):
            self._add(value.__func__)
        elif isinstance(value, property | DynamicClassAttribute):
            self._add(value.fget)
        elif isinstance(value, cached_property):
            self._add(value.func)
        elif isinstance(value, partial):
            self._add_all("partial", [value.func, value.args, value.keywords])
        elif dataclasses.is_dataclass(value) or _is_fixed(type(value).__module__):
            if hasattr(value, "__dict__"):
                self._add_all("object", [type(value), vars(value)])
            else:
                self._add_identity(value)
        else:
            self._add_identity(value)

    def _add_identity(self, value: Any) -> None:
        self.lasting = False
        self.absent = value if isinstance(value, Absent) else self.absent
        self._parts.append(f"at {id(value)}")

    def _add_compiled(self, function: Function) -> None:
        self.functions.append(function)
        code = function.fn.__code__
        self._parts += [
            f"{type(function).__name__} {function.fn.__module__}.{function.fn.__qualname__}",
            f"{code.co_filename} {indent_of(function)} {function.noinline}",
            function.src,
        ]
        self._add_all("defaults", [function.fn.__defaults__, function.fn.__kwdefaults__])
        scope = function.get_capture_scope()
        for root, *attributes in _names_in(function.src):
            value = scope.get(root, _ABSENT)
            if value is _ABSENT:
                continue
            if not _may_be_read(value, local=root in code.co_varnames):
                self._parts.append(f"unread {root}")  # the compiler's error says that it exists
                continue
            if function.__globals__.get(root) is value:
                self.globals.append((function.__globals__, root, value))
            owner = None
            for attribute in attributes:
                if not isinstance(value, ModuleType):
                    break
                owner, value = value, getattr(value, attribute, None)
            self._parts.append(root)
            if owner and _is_fixed(owner.__name__) and not _is_put_there(value):
                self._parts.append(f"{owner.__name__} {getattr(value, '__name__', value is None)}")
                continue
            self._add(value)

    def _add_python(self, function: FunctionType) -> None:
        names = self._add_code(function.__code__)
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        self._add_all("closure", [cells, function.__defaults__, function.__kwdefaults__])
        scope = function.__globals__
        self._add_all("globals", [(name, scope[name]) for name in names if name in scope])

    def _add_code(self, code: CodeType) -> list[str]:
        names = list(code.co_names)
        self._parts += [code.co_code.hex(), *names]
        if _IMPORT in code.co_code[::2] or not _READING.isdisjoint(names):
            self._add_identity(code)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                names += self._add_code(constant)
            else:
                self._add(constant)
        return names


@lru_cache(maxsize=1024)
def _names_in(source: str) -> list[list[str]]:
    code = COMMENT_OR_STRING.sub(_keep_formatted, source.partition("(")[2])
    return [re.split(r"\s*\.\s*", name) for name in dict.fromkeys(_DOTTED_NAME.findall(code))]


def _is_flat(value: Any) -> bool:
    return type(value) is tuple and _LITERALS.issuperset(map(type, value))


def _keep_formatted(match: re.Match[str]) -> str:
    return match[0] if "{" in match[0] and match[0][0] != "#" else ""


def _is_fixed(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _FIXED


def _is_put_there(value: Any) -> bool:
    """Whether a member of one of Triton's modules is a function that other code has set."""
    return isinstance(value, JITCallable | FunctionType) and not _is_fixed(value.__module__)


def _is_fixed_definition(value: Any) -> bool:
    if isinstance(value, type) and hasattr(value, "__triton_aggregate__"):
        return False  # Triton builds these classes from the user's
    definition = isinstance(value, JITCallable | FunctionType | BuiltinFunctionType | type)
    return definition and hasattr(value, "__qualname__") and _is_fixed(value.__module__)


def _own_members(kind: type) -> list[tuple[str, Any]]:
    """What a user's subclass of a tuple or an Enum adds, without what Python generates."""
    if kind in (tuple, list):
        return []
    own = (each for each in kind.__mro__ if not _is_generated(each))
    return [
        (name, member)
        for each in own
        for name, member in vars(each).items()
        if not name.startswith("_") or isinstance(member, FunctionType | property)
        if name not in getattr(kind, "_fields", getattr(kind, "__members__", ()))
        if not _is_generated(member)
    ]


def _is_generated(value: Any) -> bool:
    module = getattr(value, "__module__", None) if isinstance(value, type | FunctionType) else None
    return _is_fixed(module) or (module or "").startswith(("enum", "collections", "namedtuple_"))


def _is_member(name: str, value: Any) -> bool:
    special = name.startswith("__") or name == "_abc_impl"
    return not special or isinstance(value, JITCallable | FunctionType)


def _may_be_read(value: Any, local: bool) -> bool:
    """Whether a kernel that names this global can read it. Names in prose mean nothing."""
    if isinstance(value, tl.constexpr | tl.dtype | JITCallable | ModuleType):
        return True  # even in place of a local that is not yet assigned
    if local:
        return False
    if isinstance(value, (*_PLAIN, tuple, type, Absent)) or hasattr(value, "__triton_builtin__"):
        return True
    in_language = ".language" in str(getattr(value, "__module__", ""))
    return in_language or bool(triton.knobs.compilation.allow_non_constexpr_globals)
