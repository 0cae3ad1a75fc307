import base64
import json
import zlib
from dataclasses import replace
from pathlib import Path

import pytest

from maskwright.model.call import Call, Descriptor, Named, Tensor
from maskwright.recording import format
from maskwright.recording.entries import Entry, KernelLaunch, Recording, Stamp
from maskwright.recording.store import Store
from support.sources import GAIN, PICK, SCALE, Project, findings, sources

FIXTURES = Path(__file__).parent / "fixtures"
# Recorded on an H100 with Python 3.12, torch 2.11 and Triton 3.6. Every release must open it.
VERSION_1 = (FIXTURES / "version1.json").read_text()
NEGATE = """
    @triton.autotune([triton.Config({"BLOCK": b}) for b in (32, 128)], key=["n"])
    @triton.jit
    def negate_kernel(src, dst, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(dst + at, -tl.load(src + at, mask=at < n), mask=at < n)


    def negate(x):
        y = torch.empty_like(x)
        negate_kernel[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, y, x.numel())
        return y
"""
FILE = ".maskwright/recordings/ops.py.json"


def recording_of(path, function, arguments):
    launch = KernelLaunch("scale_kernel", frozenset({"n ragged"}), None, Stamp(path, "f", "00"))
    return Recording(path, (Entry("train", Call(path, function, arguments, ()), (launch,)),))


def resealed(change):
    """The fixture with a change, and a checksum that matches it."""
    document = json.loads(VERSION_1)
    body = {key: document[key] for key in ("entries", "data")}
    change(body)
    return json.dumps({**document, **body, "checksum": format._checksum(body)})


def index_tensor(body):
    calls = (entry["call"] for entry in body["entries"] if entry["call"]["function"] == "pick")
    return next(calls)["arguments"]["rows"]["tensor"]


def test_a_recording_written_by_the_first_release_replays(tmp_path):
    project = Project(tmp_path)
    project.write("ops.py", SCALE, GAIN, PICK)
    project.write(FILE, (FIXTURES / "release_1fb536d.json").read_text(), imports=False)
    report = project.check("ops.py")
    assert (set(sources(report).values()), findings(report)) == ({"recorded"}, [])
    assert [site.verdict for site in report.sites] == ["safe"] * 10
    project.edit("ops.py", "row * width", "(row + 1) * width")
    assert findings(project.check("ops.py")) == [("out-of-bounds", "error")]


def test_a_version_1_recording_from_a_gpu_finds_a_planted_bug(tmp_path):
    project = Project(tmp_path)
    project.write("ops.py", SCALE, GAIN, PICK, NEGATE)
    project.write(FILE, VERSION_1, imports=False)
    report = project.check("ops.py")
    assert (set(sources(report).values()), findings(report)) == ({"recorded"}, [])
    # One call was made inside a CUDA graph, where indices cannot be read.
    (reason,) = (site.reason for site in report.sites if site.verdict == "unknown")
    assert "were not kept" in str(reason)
    project.edit("ops.py", "row * width", "(row + 1) * width")
    assert findings(project.check("ops.py")) == [("out-of-bounds", "error")]


def test_every_kind_of_value_survives():
    tensor = Tensor("int16", (2, 2), (3, 0), 1, 0, 9, False, False, bytes(range(8)))
    arguments = {
        "scalars": (None, True, -3, 2**70, 0.5, float("-inf"), "é\n"),
        "nested": [{"tuple": (tensor,)}, []],
        "named": [Named("torch.dtype", "float16"), Named("triton.dtype", "int32")],
        "descriptor": Descriptor(Tensor.dense("float16", (8, 8)), (8, 8), (8, 1), (4, 8)),
    }
    recording = recording_of("/a/ops.py", "f", arguments)
    assert format.loads(format.dumps(recording), "/a/ops.py") == recording
    assert format.loads(format.dumps(recording), "/b/ops.py").entries[0].call.path == "/b/ops.py"


BOMB = base64.b64encode(zlib.compress(bytes(1 << 25))).decode()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (VERSION_1[:-40], "cut short"),
        (b"\x80\x04pickle", "not JSON"),
        ("[]", "not in Maskwright's format"),
        (VERSION_1.replace('"version":1', '"version":2'), "format version 2"),
        (VERSION_1.replace("[40,6]", "[41,6]"), "checksum"),
        (resealed(lambda body: body["entries"][0].pop("call")), "missing or wrong"),
        (resealed(lambda body: index_tensor(body).update(shape=[-3])), "out of range"),
        (resealed(lambda body: index_tensor(body).update(shape=[4])), "do not fit"),
        (resealed(lambda body: index_tensor(body).update(dtype="object")), "do not fit"),
        (resealed(lambda body: body["data"].update(bomb=BOMB)), "too large"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_damage_is_named(text, cause):
    with pytest.raises(format.Damaged, match=cause):
        format.loads(text, "/a/ops.py")


@pytest.mark.parametrize("function", ["os.putenv", "putenv", "scale.__globals__.clear"])
def test_a_recording_can_call_only_what_the_file_defines(tmp_path, function):
    project = Project(tmp_path)
    path = str(project.write("ops.py", "import os\nfrom os import putenv\n", SCALE))
    Store.of_project(str(project.root)).write(recording_of(path, function, {"*": ("A", "b")}))
    (finding,) = project.check("ops.py").findings
    assert finding.code == "stale-recording"
    assert "is no longer defined" in finding.message


def test_a_failed_write_leaves_the_old_recording(tmp_path, monkeypatch):
    store, path = Store.of_project(str(tmp_path)), str(tmp_path / "ops.py")
    old = recording_of(path, "f", {})
    store.write(old)
    monkeypatch.setattr("os.fsync", lambda file: open("/"))  # noqa: SIM115
    with pytest.raises(OSError):
        store.write(replace(old, entries=()))
    assert store.read(path) == old
    assert len(list(store.folder.iterdir())) == 1


def test_a_recording_of_an_installed_library_serves_its_checkout(tmp_path):
    installed, checkout = tmp_path / "env/site-packages/pack", tmp_path / "src/pack"
    for folder in (installed, checkout):
        folder.mkdir(parents=True)
        (folder / "__init__.py").touch()
    store = Store.of_project(str(tmp_path))
    store.write(recording_of(str(installed / "ops.py"), "f", {}))
    assert store.read(str(checkout / "ops.py")) == recording_of(str(checkout / "ops.py"), "f", {})
