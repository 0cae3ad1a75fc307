"""What the names in a function stand for, in terms of its parameters."""

from __future__ import annotations

import ast
import re
from typing import Any

import torch

from maskwright.launches.inference.usage import Usage
from maskwright.recording.signatures import find
from maskwright.runtime.compat import launch_spy

KEEPS_SHAPE = {"contiguous", "to", "float", "half", "bfloat16", "clone", "detach", "long", "int"}
RESHAPES = {"view", "reshape", "flatten", "transpose", "permute", "squeeze", "unsqueeze", "t"}


class Scope:
    def __init__(self, usages: dict[str, Usage], module: dict[str, Any], in_kernel: bool) -> None:
        self.in_kernel = in_kernel
        # The parameter behind a local name, and whether the name has that parameter's shape.
        self.parameters = {name: (usage, True) for name, usage in usages.items()}
        self.shapes: dict[str, Usage] = {}  # names for a parameter's shape
        self.loaded: dict[str, list[Usage]] = {}  # the tensors that a kernel's value came from
        self.counters: set[str] = set()  # a kernel's names for sums of lanes and program ids
        self._module = module

    def loaded_from(self, node: ast.expr) -> list[Usage]:
        """The tensors whose values reach an expression by integer arithmetic alone."""
        match node:
            case ast.Name(id=name):
                return self.loaded.get(name, [])
            case ast.Call(func=ast.Attribute(attr="load"), args=[pointer, *_]):
                origin = self.origin(pointer)
                return [origin[0]] if origin else []
            case ast.Call(func=ast.Attribute(attr="to", value=inner), args=[kind]):
                return self.loaded_from(inner) if "int" in ast.unparse(kind) else []
            case ast.Call(func=ast.Attribute(attr="where" | "minimum" | "maximum"), args=parts):
                return [usage for part in parts[-2:] for usage in self.loaded_from(part)][:8]
            case ast.Subscript(value=inner):
                return self.loaded_from(inner)
            case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.FloorDiv() | ast.Mod()):
                return [*self.loaded_from(node.left), *self.loaded_from(node.right)][:8]
        return []

    def is_counter(self, node: ast.expr) -> bool:
        match node:
            case ast.Name(id=name):
                return name in self.counters
            case ast.Call(func=ast.Attribute(attr=name)):
                return name in ("arange", "program_id")
            case ast.Subscript(value=inner):
                return self.is_counter(inner)
            case ast.BinOp(op=ast.Add(), left=left, right=right):
                return self.is_counter(left) or self.is_counter(right)
        return False

    def origin(self, node: ast.expr) -> tuple[Usage, bool] | None:
        """The parameter that an expression is, or is a view of, or points into."""
        match node:
            case ast.Name(id=name):
                return self.parameters.get(name)
            case ast.Call(func=ast.Attribute(attr=method, value=inner)):
                origin = self.origin(inner) if method in KEEPS_SHAPE | RESHAPES else None
                return origin and (origin[0], origin[1] and method in KEEPS_SHAPE)
            case ast.Call(func=ast.Name(id="float" | "int" | "bool"), args=[ast.Name() as inner]):
                return self.origin(inner)
            case ast.Attribute(value=ast.Name(id=owner), attr=name) if owner in self.parameters:
                if not (self.in_kernel or hasattr(torch.Tensor, name)):
                    attributes = self.parameters[owner][0].attributes
                    return attributes.setdefault(name, Usage(aliases=[name])), True
            case ast.IfExp(body=body, orelse=otherwise):
                return self.origin(body) or self.origin(otherwise)
            case ast.BinOp(op=ast.Add(), left=left) if self.in_kernel:
                origin = self.origin(left)
                return origin and (origin[0], False)
        return None

    def shape_of(self, node: ast.expr) -> Usage | None:
        match node:
            case ast.Name(id=name):
                return self.shapes.get(name)
            case (
                ast.Attribute(attr="shape", value=owner)
                | ast.Call(func=ast.Attribute(attr="size", value=owner), args=[])
            ):
                origin = self.origin(owner)
                return origin[0] if origin and origin[1] else None
        return None

    def strides_of(self, node: ast.expr) -> Usage | None:
        match node:
            case ast.Call(func=ast.Attribute(attr="stride", value=owner), args=[]):
                return self.shape_of(ast.Attribute(owner, "shape"))
        return None

    def axis(self, node: ast.expr) -> tuple[Usage, int] | None:
        """The axis whose size an expression is. Asking for a stride also shows that it exists."""
        match node:
            case ast.Subscript(value=shape, slice=index):
                usage, is_size = self.shape_of(shape), True
            case ast.Call(
                func=ast.Attribute(attr="size" | "stride" as what, value=owner), args=[index]
            ):
                origin = self.origin(owner)
                usage, is_size = origin[0] if origin and origin[1] else None, what == "size"
            case _:
                return None
        axis = self.constant(index)
        if usage is None or type(axis) is not int:
            return None
        usage.tensor = True
        usage.has_axis(axis)
        usage.has_rows |= not is_size and axis == 0
        return (usage, axis) if is_size else None

    def global_value(self, node: ast.expr) -> Any:
        dotted = ast.unparse(node) if isinstance(node, ast.Name | ast.Attribute) else ""
        plain = re.fullmatch(r"[\w.]+", dotted) and dotted.partition(".")[0] not in self.parameters
        try:
            return find(self._module, dotted) if plain else None
        except Exception:  # a lazy module or a property of the user's
            return None

    def constant(self, node: ast.expr) -> Any:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            left, right = self.constant(node.left), self.constant(node.right)
            return left * right if type(left) is type(right) is int else None
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            return launch_spy.unwrap_constant(self.global_value(node))
