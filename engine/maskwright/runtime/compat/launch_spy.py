"""What the recorder needs of Triton's and torch's internals. It works with a real GPU too."""

import functools
import inspect
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple, TypeVar

import torch
import triton.language as tl
from triton.runtime.jit import JITFunction, KernelInterface

_DEEPEST_NESTING = 8
_F = TypeVar("_F", bound=Callable[..., Any])


class Seen(NamedTuple):
    """One launch, below any autotuner."""

    code: CodeType  # of the kernel's Python function
    arguments: dict[str, Any]  # by parameter
    options: dict[str, Any]  # such as `num_warps`
    grid: Any  # a tuple, or a function of the arguments
    constants: frozenset[str]  # the constexpr parameters


def spy_on_launches(around: Callable[[Seen], Any], interpreted: bool = False) -> Callable[[], None]:
    """Run each launch inside the context manager `around(seen)`. Returns the undoing."""
    classes = [JITFunction]
    if interpreted:
        from triton.runtime.interpreter import InterpretedFunction

        classes.append(InterpretedFunction)
    originals = {cls: cls.run for cls in classes}

    def spying(original: Any) -> Any:
        @functools.wraps(original)
        def run(self: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
            if warmup:
                return original(self, *args, grid=grid, warmup=warmup, **kwargs)
            with around(_seen(self, args, kwargs, grid)):
                return original(self, *args, grid=grid, warmup=warmup, **kwargs)

        return hidden_from_compiler(run)

    for cls, original in originals.items():
        cls.run = spying(original)

    def undo() -> None:
        for cls, original in originals.items():
            cls.run = original

    return undo


def _seen(kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any], grid: Any) -> Seen:
    function, names = kernel.fn, kernel.arg_names
    defaults = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    given = {**dict(defaults), **dict(zip(names, args, strict=False)), **kwargs}
    constants = (
        name for name, kind in function.__annotations__.items() if "constexpr" in str(kind)
    )
    return Seen(
        function.__code__,
        {name: given[name] for name in names if name in given},
        {
            name: kwargs[name]
            for name in ("num_warps", "num_stages")
            if name in kwargs and name not in names
        },
        grid,
        frozenset(constants),
    )


def is_kernel(value: Any) -> bool:
    """Whether an object is a kernel, or an autotuner or other wrapper around one."""
    return issubclass(type(value), KernelInterface)


def innermost_kernel(value: Any) -> Any:
    """The compiled function below autotuners, heuristics and custom decorators, or None."""
    for _ in range(_DEEPEST_NESTING):
        if value is None or isinstance(value, JITFunction):
            return value
        value = getattr(value, "fn", None) or getattr(value, "__wrapped__", None)
    return None


def parameter_names(kernel: Any) -> list[str]:
    return list(kernel.arg_names)


def python_function(value: Any) -> Any:
    """The function as it was written, below a kernel or a custom operator; else the value."""
    if kernel := innermost_kernel(value):
        return kernel.fn
    body = getattr(value, "_init_fn", value)
    is_triton_op = getattr(body, "__module__", "") == "torch._library.triton"
    return inspect.getclosurevars(body).nonlocals.get("fn", body) if is_triton_op else body


def unwrap_constant(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def dtype_name(value: Any) -> str | None:
    """The name of a Triton element type in `triton.language`."""
    return value.codegen_name() if type(value) is tl.dtype else None


def named_dtype(name: str) -> Any:
    dtype = vars(tl).get(name)
    if type(dtype) is not tl.dtype:
        raise ValueError(f"this Triton has no type `{name}`")
    return dtype


def descriptor_class() -> Any:
    from triton.tools.tensor_descriptor import TensorDescriptor

    return TensorDescriptor


def is_descriptor(value: Any) -> bool:
    return type(value) is descriptor_class()


def storage_identity(tensor: Any) -> int | None:
    """A key that aliases share; None for sparse, traced, batched and distributed tensors."""
    plain = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    if not plain or tensor.layout is not torch.strided or not torch._C._has_storage(tensor):
        return None
    return int(tensor.untyped_storage()._cdata)


def hidden_from_compiler(function: _F, with_callees: bool = True) -> _F:
    """Keep `torch.compile` from tracing our code when it runs in the middle of the user's."""
    frames = torch._C._dynamo.eval_frame
    if hasattr(frames, "set_code_exec_strategy"):
        skip, default = frames._FrameAction.SKIP, frames._FrameAction.DEFAULT
        strategy = frames._FrameExecStrategy(skip, skip if with_callees else default)
        frames.set_code_exec_strategy(function.__code__, strategy)
    return function


def before_each_backward(prepare: Callable[[], None]) -> None:
    """Call `prepare` on the thread that runs an autograd function's `backward`.

    On a GPU that thread is not Python's, so `threading.settrace` does not reach it.
    """
    node = torch.autograd.function.BackwardCFunction

    def prepared(original: Any) -> Any:
        @functools.wraps(original)
        def apply(self: Any, *args: Any) -> Any:
            prepare()
            return original(self, *args)

        return hidden_from_compiler(apply, with_callees=False)

    for name in ("apply", "apply_boxed"):
        if name in vars(node):
            setattr(node, name, prepared(vars(node)[name]))
