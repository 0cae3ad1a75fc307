"""Rewrites a generated kernel so that a GPU counts each access's lanes, and survives them."""

import ast

from support.brute_force import GARBAGE

LINES = 256
_MARGIN = 4096  # elements around a map of addresses, further than any block reaches
PRELUDE = f"""
triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
LOG = torch.zeros({LINES}, 3, dtype=torch.int32, device="cuda")


def spy(tensor):
    '''The log, the storage, which of its elements the view has, and a map of addresses.'''
    storage = tensor.as_strided((tensor.untyped_storage().nbytes() // 4,), (1,), 0)
    has = torch.zeros_like(storage)
    has.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())[...] = 1
    places = torch.arange(-{_MARGIN}, {_MARGIN}, device="cuda").int() + 2 * {_MARGIN}
    return LOG, storage, has, len(storage), places[{_MARGIN} + tensor.storage_offset() :]


@triton.jit
def count(spy, line, at, active):
    at, active = tl.broadcast(at + tl.zeros((1,), tl.int64), active)
    stored = active & (at >= 0) & (at < spy[3])
    outside = active & (tl.load(spy[2] + at, mask=stored, other=0) == 0)
    tl.atomic_add(spy[0] + 3 * line, at.numel)
    tl.atomic_add(spy[0] + 3 * line + 1, tl.sum(active.to(tl.int32)))
    tl.atomic_add(spy[0] + 3 * line + 2, tl.sum(outside.to(tl.int32)))


@triton.jit
def counted(spy, line, pointer, mask):
    at = (pointer.to(tl.int64) - spy[1].to(tl.int64)) // 4
    count(spy, line, at, mask)
    return mask & (at >= 0) & (at < spy[3])


@triton.jit
def count_block(spy, line, places):
    count(spy, line, places - 2 * {_MARGIN}, places != 0)
"""
_TENSORS = ("data", "table", "own", "mirror", "wide")


def script(case, first_line):
    """Defines `counts()`, which gives lanes, active and outside by line, for each launch."""
    tree = ast.parse("\n" * (first_line - 1) + case.source)
    for function in tree.body:
        function.decorator_list = function.decorator_list[-1:]
        function.args.args += [ast.arg(f"{name}_spy") for name in _spied(function)]
        _Counting().visit(function)
    lines = ["def counts():", *case.tensors().splitlines()[: -1 if case.is_chained else None]]
    if case.is_chained:
        lines += [f"prepare[(4,)](table, *{case.scalars}, spy(table))", "yield LOG.tolist()"]
    for config in case.configs:
        spies = ", ".join(f"spy({name})" for name in _TENSORS)
        given = f"{', '.join(_TENSORS)}, *{case.scalars}, {config}, {spies}, num_warps=1"
        lines += ["LOG.zero_(), own.zero_()", f"kernel[{case.grid}]({given})", "yield LOG.tolist()"]
    return f"{PRELUDE}\n{ast.unparse(tree)}\n" + "\n    ".join(lines) + "\n"


def _spied(function):
    return [each.arg for each in function.args.args if each.arg in _TENSORS]


class _Counting(ast.NodeTransformer):
    def visit_Call(self, call):
        self.generic_visit(call)
        text, name = ast.unparse(call), ast.unparse(call.func)
        if name == "fetch":
            return _parsed(f"{text[:-1]}, table_spy)")
        if name.endswith(").load"):
            places = text.replace("(wide,", "(wide_spy[4],")
            return _parsed(f"count_block(wide_spy, {call.lineno}, {places})")
        if name not in ("tl.load", "tl.store", "tl.atomic_add", "tl.atomic_cas"):
            return call
        pointer = ast.unparse(call.args[0])
        options = {each.arg: ast.unparse(each.value) for each in call.keywords}
        if checked := options.get("boundary_check"):
            padding = ", padding_option='zero'" * (checked != "()")
            block = pointer.replace("(data,", "(data_spy[4],")
            places = f"tl.load({block}, boundary_check={checked}{padding})"
            return _parsed(f"count_block(data_spy, {call.lineno}, {places})")
        base = pointer.partition(" ")[0]
        tensor = "own" if base == "mine" else base if base in _TENSORS else "data"
        mask = options.get("mask", "tl.full((), 1, tl.int1)")
        counted = f"counted({tensor}_spy, {call.lineno}, {pointer}, {mask})"
        if name == "tl.atomic_cas":
            return _parsed(f"({counted}, {text})[1]")
        if name == "tl.load":  # as brute force reads outside a storage
            options["other"] = f"tl.where({mask}, {GARBAGE}, {options.get('other', 0)})"
        options["mask"] = counted
        call.keywords = [ast.keyword(key, _parsed(value)) for key, value in options.items()]
        return call


def _parsed(text):
    return ast.parse(text, mode="eval").body
