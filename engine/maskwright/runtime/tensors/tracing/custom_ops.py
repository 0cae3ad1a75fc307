"""Takes traced numbers past torch's dispatcher, into the body of a user's operator."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch._library.custom_ops import OPDEFS

from maskwright.runtime.patches import Patches
from maskwright.runtime.tensors.operators import tensors_in
from maskwright.runtime.tensors.tracing.numbers import pinned, plain


@contextmanager
def passing_numbers(call: Any, args: Any, kwargs: dict[str, Any]) -> Iterator[None]:
    """Pins them instead where the body is out of reach, or autograd keeps plain copies."""
    overload = getattr(call, "default", call)
    is_operator = isinstance(overload, torch._ops.OpOverload)
    definition = OPDEFS.get(overload.name()) if is_operator else None
    tensors = tensors_in([*args, *kwargs.values()])
    if definition is None or (torch.is_grad_enabled() and any(t.requires_grad for t in tensors)):
        pinned((args, kwargs))
        yield
        return
    names = [argument.name for argument in overload._schema.arguments]
    given = dict(zip(names, args, strict=False)) | kwargs
    traced = {name: value for name, value in given.items() if plain(value) is not value}

    def run(body: Callable[..., Any], /, *passed: Any, **named: Any) -> Any:
        # The dispatcher leaves out the last arguments where they equal their defaults.
        pinned([traced[name] for name in names[len(passed) :] if name in traced.keys() - named])
        restored = (traced.get(name, value) for name, value in zip(names, passed, strict=False))
        return body(*restored, **{name: traced.get(name, value) for name, value in named.items()})

    with Patches() as patches:
        bodies = {device: partial(run, body) for device, body in definition._backend_fns.items()}
        patches.set(definition, "_backend_fns", bodies)
        yield
