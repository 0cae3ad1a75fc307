"""What the names of parameters and axes usually mean in GPU code."""

import re
from typing import Literal

from maskwright.launches.families.resizing import LONGEST
from maskwright.model.traces import Role

AxisKind = Literal["batch", "heads", "length", "width", "count"]

_INDICES = re.compile(
    r"(^|_)(idx|idxs|index|indexes|indices|indptr|ids|labels?|offsets|lens?$|lengths?$|seqlens?|\w+_tables?"
    r"|positions|pos|slots?|map|mapping|locs?|perm|tokens)($|_)"
)
_VECTOR = re.compile(
    r"^(w|gamma|beta|bias|weight)\d?$|(^|_)(bias|gamma)($|_)|norm_?w|^w_|scaling_weight"
)
_FRACTION = re.compile(r"(^|_)(eps|epsilon)($|_)")
_NUMBER = re.compile(
    r"(^|_)(scale|scaling|temperature|alpha|beta|slope|mult|multiplier|p|prob|dropout|momentum|lr"
    r"|threshold|smoothing|softcap|offset|value|factor|ratio|decay|min|max)($|_)"
)
_TILE = re.compile(r"block|chunk|tile|split|^b[a-z]$", re.IGNORECASE)
_COUNT = re.compile(
    r"^(n|d|num|max|size)_|_(size|len|dim|count|length)$|^(numel|size|count|length|top_?k)$"
)
_FLAG = re.compile(
    r"^(is|has|use|return|output|store|with|allow|enable)_|in_?place|causal|reverse|_mode$"
)
_ALIGNMENT = re.compile(
    r"\b(multiples? of|divisible|aligned|padded|(be|is|are|a) powers?[- ]of[- ](2|two))\b", re.I
)
_ROLES: tuple[tuple[AxisKind, re.Pattern[str]], ...] = (
    ("width", re.compile(r"dim|cols|hidden|feat|vocab|^d(_|$)|head_?size")),
    ("heads", re.compile(r"head|group|expert|^n?h[qkv]?$|^h_?(q|k|v|kv)$|^hc$")),
    ("batch", re.compile(r"batch|^b$|^bsz?$|^z$")),
    ("length", re.compile(r"seq|len|token|rows|ctx|^[tl]$")),
)


def suggests_indices(name: str) -> bool:
    return bool(_INDICES.search(name.lower()))


def usual_role(name: str) -> Role:
    """Until a kernel shows what an index tensor is for."""
    words = name.lower().split("_")
    if not {"cu", "indptr", "cumsum"}.isdisjoint(words):
        return Role("offsets")
    return Role(
        "lengths" if words[-1].endswith(("len", "lens", "length", "lengths")) else "indices"
    )


def suggests_promise(name: str) -> bool:
    """Whether a flag may be the caller's word that the sizes are round."""
    return any(word in name.lower() for word in ("even", "divis", "align", "exact"))


def suggests_vector(name: str) -> bool:
    return bool(_VECTOR.search(name.lower()))


def suggests_axes(name: str) -> bool:
    return name.lower() in ("dim", "dims", "axis", "axes")


def suggests_flag(name: str) -> bool:
    return bool(_FLAG.search(name.lower()))


def usual_float(name: str) -> float | None:
    if _FRACTION.search(name.lower()):
        return 1e-6
    return 0.5 if _NUMBER.search(name.lower()) else None


def usual_integer(name: str) -> int | None:
    """The usual value of a parameter; None where its name does not settle that."""
    lowered = name.lower()
    fixed = {"ignore_index": -100, "dim": -1, "axis": -1, "num_warps": 4, "num_stages": 2}
    fixed |= {"seed": 0, "stride": 1, "dilation": 1, "padding": 0, "offset": 0, "rank": 0}
    if lowered.startswith("max") and "len" in lowered:
        return LONGEST
    return fixed.get(lowered, 64 if _TILE.search(name) else None)


def suggests_count(name: str) -> bool:
    return bool(_COUNT.search(name.lower()))


def role_of(axis_name: str) -> AxisKind | None:
    return next((role for role, pattern in _ROLES if pattern.search(axis_name.lower())), None)


def states_alignment(prose: str) -> bool:
    """Whether a docstring asks for round sizes."""
    return bool(_ALIGNMENT.search(prose))


def documented_axes(prose: str, parameter: str) -> list[str] | None:
    """The names in a shape such as `[B, T, H]` that a docstring gives for a parameter."""
    heading = rf"^[ \t*`-]*(?::param )?{re.escape(parameter)}`*\s*(?:\([^)\n]*\))?\s*:"
    entry = heading + r"([^\n]*(?:\n(?![^\n]*:\s)[^\n]*)?)"  # with one more line of the same entry
    if (found := re.search(entry, prose, re.MULTILINE)) is None:
        return None
    shape = re.search(
        r"(?<!\w)[\[(]((?:\s*[\w*]+\s*,)+\s*[\w*]*|\s*[A-Z]\w{0,2})\s*[\])]", found[1]
    )
    names = [name.strip() for name in shape[1].split(",") if name.strip()] if shape else []
    return names if names and "*" not in names and "optional" not in names else None
