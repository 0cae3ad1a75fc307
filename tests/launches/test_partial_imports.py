"""What this machine lacks costs only the statements that need it. Mistakes are still errors."""

import ctypes

import pytest

from support.capture import run
from support.sources import SCALE, Project, check_text, findings, verdicts

LACKING = [
    "import not_installed\nSIZE = 4 * not_installed.COUNT",
    "import not_installed\nfor _ in range(not_installed.COUNT): pass",
    "from not_installed import *\nSIZE = 4 * COUNT",
    "import not_installed\ndef tiles(): return not_installed.tiles()\nTILES = list(tiles())",
    "import lib._C",
    "from lib._C import _fused",
    "from . import _C, helper\nhelper.FINE",
    "if True:\n    from . import _C\n    SIZE = 4 * _C.COUNT\n    FINE = 1\nFINE",
    "from . import _C\n@torch.library.register_fake('lib::absent')\ndef fake(x): pass",
]
LACKING_IN_HELPER = [
    "TABLE = open('absent.json').read()",
    "from os import absent",
    "import torch\nOP = torch.ops.lib.absent",
]


def check(folder, header, helper="", first="pass", kernels=SCALE):
    project = Project(folder)
    project.write("lib/__init__.py", imports=False)
    project.write("lib/helper.py", f"{helper}\nFINE = 1\n", imports=False)
    project.write("lib/ops.py", f"{header}\n", kernels.replace("y = torch", f"{first}; y = torch"))
    return project.check("lib/ops.py")


@pytest.mark.parametrize(
    ("header", "helper"),
    [(each, "") for each in LACKING] + [("from .helper import FINE", h) for h in LACKING_IN_HELPER],
)
def test_kernels_are_checked_past_what_is_lacking(tmp_path, header, helper):
    report = check(tmp_path, header, helper)
    assert (findings(report), verdicts(report)) == ([("import-error", "info")], {"safe"})
    assert not report.incomplete


@pytest.mark.parametrize(
    ("header", "helper", "code"),
    [
        ("1 / 0", "", "driver-error"),
        ("from os import absent", "", "import-error"),
        ("from .helper import absent", "", "import-error"),
        ("from .helper import FINE", "misspelt", "driver-error"),
        ("import not_installed\nmisspelt", "", "driver-error"),
    ],
)
def test_a_mistake_is_an_error_on_its_line_and_kernels_are_checked(tmp_path, header, helper, code):
    report = check(tmp_path, header, helper)
    [finding] = report.findings
    assert (finding.code, finding.severity, report.incomplete) == (code, "error", True)
    lines = (tmp_path / "project" / "lib" / "ops.py").read_text().splitlines()
    assert lines[finding.span.line - 1] == header.splitlines()[-1]
    assert verdicts(report) == {"safe"}


@pytest.mark.parametrize(
    ("helper", "first"),
    [
        ("NAME = open('absent').read()", "NAME == 'a'"),
        ("NAME = 'a'\nif open('absent'):\n    NAME = 'b'", "NAME == 'a'"),
        ("NAME = []\nNAME.append(open('absent'))", "bool(NAME)"),
    ],
)
def test_what_uses_a_failed_definition_is_doubted(tmp_path, helper, first):
    assert verdicts(check(tmp_path, "from .helper import NAME", helper, first)) == {"unknown"}


def test_an_optional_import_fails_as_its_handler_expects(tmp_path):
    header = (
        "try:\n    from .helper import FINE\nexcept ImportError:\n    FINE = 2\nassert FINE == 2"
    )
    report = check(tmp_path, header, "import not_installed")
    assert (findings(report), verdicts(report)) == ([], {"safe"})


def test_a_kernel_that_needs_a_stand_in_is_no_compile_error(tmp_path):
    kernels = SCALE.replace("tl.store(", "fused(0); tl.store(")
    report = check(tmp_path, "from ._C import fused", kernels=kernels)
    assert findings(report) == [("import-error", "info")]
    assert "`lib._C.fused` is not available" in str(report.kernels[0].reason)


def test_the_management_library_knows_the_gpu(tmp_path):
    source = """
        from ctypes import CDLL, byref, c_int
        library, major, minor = CDLL("libnvidia-ml.so.1"), c_int(), c_int()
        status = library.nvmlDeviceGetCudaComputeCapability(None, byref(major), byref(minor))
        found = status, major.value, minor.value
    """
    assert run(tmp_path, source, target="sm_86").names["found"] == (0, 8, 6)
    assert ctypes.CDLL(None).getpid() > 0


@pytest.mark.parametrize(
    ("helper", "verdict"),
    [("LOG = absent.logger(__name__)", "safe"), ("if absent.is_new(): pass", "unknown")],
)
def test_only_a_stand_in_that_decides_in_another_module_doubts_a_script(tmp_path, helper, verdict):
    script = SCALE + "\n    scale(torch.ones(9).cuda(), 2.0)\n"
    report = check(tmp_path, "from . import helper", f"import absent\n{helper}", kernels=script)
    assert verdicts(report) == {verdict}


def test_a_call_is_not_blamed_for_what_a_stand_in_leaves_out(tmp_path):
    tuned = SCALE.replace("@triton.jit", "@triton.autotune(CONFIGS, key=[])\n    @triton.jit")
    header = "import not_installed\nCONFIGS = not_installed.configs()"
    report = check(tmp_path, header, kernels=tuned.replace(", BLOCK=64", ""))
    assert (findings(report), "safe" in verdicts(report)) == ([("import-error", "info")], False)


def test_an_outer_call_that_needs_a_missing_module_gives_way_to_an_inner_one(tmp_path):
    outer = """
    from not_installed_anywhere import compiled

    @compiled
    def layer(x):
        return scale(x)
    """
    assert verdicts(check_text(tmp_path, SCALE, outer)) == {"safe"}
