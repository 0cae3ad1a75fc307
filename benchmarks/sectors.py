"""Compares the sector counts in hovers with Nsight Compute's counters.

python benchmarks/sectors.py measure > counters.csv   # needs an NVIDIA GPU and `ncu`
python benchmarks/sectors.py compare counters.csv     # needs Maskwright, and the same Triton
"""

import argparse
import csv
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

KERNELS = Path(__file__).with_name("sector_kernels.py").resolve()
METRICS = {
    f"l1tex__t_sectors_pipe_lsu_mem_global_op_{suffix}.sum": op
    for suffix, op in {"ld": "load", "st": "store", "atom": "atomic", "red": "atomic"}.items()
}
TOLERANCE = 0.1

Sectors = Counter[tuple[str, str]]  # by kernel and kind of access


def measure() -> int:
    options = ["--csv", "--print-units", "base", "--clock-control", "none"]
    command = ["ncu", *options, "--metrics", ",".join(METRICS), sys.executable, str(KERNELS)]
    return subprocess.run(command).returncode


def measured(path: Path) -> Sectors:
    sectors: Sectors = Counter()
    for row in csv.DictReader(line for line in path.read_text().splitlines() if line[:1] == '"'):
        count = int(row["Metric Value"].replace(",", ""))
        sectors[row["Kernel Name"], METRICS[row["Metric Name"]]] += count
    return sectors


def predicted(target: str) -> Sectors:
    from maskwright.driver.stages import check_file, warm_up
    from maskwright.model.cache import Cache
    from maskwright.model.job import Job, Settings

    warm_up()
    job = Job(str(KERNELS), str(KERNELS.parent), Settings(target=target, analysis_budget_s=20))
    report = check_file(job, Cache(), lambda early: None)
    sites, sectors = {site.span: site for site in report.sites}, Sectors()
    for note in report.notes:
        if count := re.search(r"([\d,]+) sectors", note.text):
            site = sites[note.span]
            sectors[site.kernel, site.op] += int(count[1].replace(",", ""))
    return sectors


def compare(path: Path, target: str) -> int:
    counters, worst = measured(path), 0.0
    print("| Kernel | Access | Hover | Nsight Compute | Difference |\n" + "| --- " * 5 + "|")
    for (kernel, op), count in predicted(target).items():
        real = counters[kernel, op]
        difference = count / max(real, 1) - 1
        worst = max(worst, abs(difference))
        print(f"| `{kernel}` | {op} | {count:,} | {real:,} | {difference:+.1%} |")
    return int(worst > TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(description="Compare sector counts with Nsight Compute.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("measure")
    comparing = commands.add_parser("compare")
    comparing.add_argument("counters", type=Path)
    comparing.add_argument("--target", default="sm_90")
    arguments = parser.parse_args()
    if arguments.command == "measure":
        return measure()
    return compare(arguments.counters, arguments.target)


if __name__ == "__main__":
    sys.exit(main())
