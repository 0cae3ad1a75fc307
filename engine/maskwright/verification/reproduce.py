"""Compiles kernel.ttir, launches it on the inputs in data.pt, and compares its result.

The expected values were computed from the same IR, on the CPU. Exits with 1 if they differ.
"""

import sys
from pathlib import Path
from typing import Any

import torch
import triton


def main() -> int:
    here = Path(__file__).parent
    data = torch.load(here / "data.pt")
    storages = [each.cuda().untyped_storage() for each in data["storages"]]

    def made(argument: Any) -> Any:
        if not isinstance(argument, dict):
            return argument
        tensor = torch.empty(0, dtype=getattr(torch, argument["dtype"]), device="cuda")
        return tensor.set_(storages[argument["storage"]], *argument["layout"])

    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    kernel = triton.compile(str(here / "kernel.ttir"), options=data["options"])
    kernel[data["grid"]](*map(made, data["arguments"]))
    expected, allowed = data["expected"], data["allowed"]
    actual = made(data["result"]).cpu().to(expected.dtype)
    wrong = allowed.isfinite() & ~((actual - expected).abs() <= allowed)
    if wrong.sum() < data["fewest"]:
        print("right")
        return 0
    at = tuple(wrong.nonzero()[0].tolist())
    print(
        f"wrong: {wrong.sum()} elements; at {at} it is {actual[at]}, and should be {expected[at]}"
    )
    return 1


if __name__ == "__main__":
    sys.exit(main())
