"""What the names of parameters and axes usually mean. It only orders the choices."""

import re
from typing import Any, Literal

from maskwright.launches.families.resizing import LONGEST

AxisKind = Literal["batch", "heads", "length", "width", "count"]


def _words(*words: str) -> str:
    return rf"(^|_)({'|'.join(words)})($|_)"


# For each aspect, the first row that matches and has it.
_PREFERENCES: dict[str, dict[str, Any]] = {
    _words("cu", "indptr"): {"role": "offsets", "dtype": "int32", "rank": 1},
    _words("cum", "cumsum"): {"role": "offsets"},  # if it holds integers; gates are summed too
    r"(len|lens|lengths?)$|seqused": {"role": "lengths", "dtype": "int32"},
    r"\w_tables?($|_)": {"dtype": "int32", "rank": 2},
    _words(
        *("idxs?", "index(es)?", "indices", "ids", "labels?", "offsets", "seqlens?", "positions"),
        *("pos", "slots?", "map", "mapping", "locs?", "perm", "tokens"),
    ): {"dtype": "int64"},
    r"^(w|gamma|beta|bias|weight)\d?$|(^|_)(bias|gamma)($|_)|norm_?w|^w_": {"rank": 1},
    r"^(dims?|axis|axes)$": {"integer": -1, "others": (0, 1, (0,), (-1,))},
    r"^reduction$": {"others": ("none", "mean", "sum")},
    r"shape$": {"kind": "integers"},
    r"dtype$": {"kind": "dtype"},
    r"device$": {"kind": "device"},
    r"^ignore_index$": {"integer": -100},
    r"^(seed|padding|offset)$|_rank$": {"integer": 0},
    r"^(stride|dilation)$": {"integer": 1},
    r"^num_warps$": {"integer": 4, "kind": "integer"},
    r"^num_stages$": {"integer": 2, "kind": "integer"},
    r"^max.*len": {"integer": LONGEST, "kind": "integer"},
    r"^(n|d|num|max|size)_|_(size|len|dim|count|length)$|^(numel|size|count|length|top_?k)$": {
        "kind": "integer"
    },
    _words("eps", "epsilon"): {"kind": "float", "float": 1e-6},
    _words(
        *(
            "scale",
            "scaling",
            "temperature",
            "alpha",
            "beta",
            "slope",
            "mult(iplier)?",
            "p",
            "prob",
        ),
        *("dropout", "momentum", "lr", "threshold", "smoothing", "softcap", "value", "factor"),
        *("ratio", "decay", "min", "max"),
    ): {"kind": "float"},
    r"^(is|has|use|return|output|store|with|allow|enable)_|in_?place|causal|reverse|_mode$": {
        "kind": "flag"
    },
    r"block|chunk|tile|split|page_size|head_?(dim|size)|^b[a-z]$": {"integer": 64},
    r"dim|cols|hidden|feat|vocab|^d(_|$)|head_?size": {"axis": "width"},
    r"head|group|expert|^n?h[qkv]?$|^h_?(q|k|v|kv)$|^hc$": {"axis": "heads"},
    r"batch|^b$|^bsz?$|^z$": {"axis": "batch"},
    r"seq|len|token|rows|ctx|^[tl]$": {"axis": "length"},
}
_ROWS = [(re.compile(pattern, re.IGNORECASE), row) for pattern, row in _PREFERENCES.items()]


def preferred(aspect: str, *names: str) -> Any:
    """By the first name that tells; None if none does."""
    rows = (row for name in names for pattern, row in _ROWS if pattern.search(name))
    return next((row[aspect] for row in rows if aspect in row), None)
