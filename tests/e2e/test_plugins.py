"""Allocators loaded from shared libraries."""

import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from devices import SANITIZED, SMALL, each, environment, write_trace
from rig import BUILD, PROGRAM, ROOT, allocrig, refusal, row, rows

EXAMPLE = BUILD / "lib" / "allocrig" / "size_classes.so"
AWKWARD = BUILD / "tests" / "awkward_plugin.so"
REUSE = ["alloc,0,600", "free,0,", "alloc,1,1000", "alloc,2,5000"]


@pytest.mark.sanitized
@pytest.mark.parametrize("target", ["sim", "cpu", "metal"])
def test_the_example_runs_with_its_option(tmp_path, target):
    allocators = each(EXAMPLE, f"{EXAMPLE},smallest:16KiB")
    plain, coarse = rows("run", write_trace(tmp_path, REUSE), "-t", target, *allocators)
    assert (plain["allocator"], plain["peak_reserved_bytes"]) == ("size-classes", 1024 + 8192)
    assert coarse["peak_reserved_bytes"] == 2 * 16384


def test_a_suite_finds_a_plugin_beside_it(tmp_path):
    shutil.copy(EXAMPLE, tmp_path / "mine.so")
    suite = tmp_path / "suite.json"
    suite.write_text('{"traces": ["inline-cuda"], "allocators": ["mine.so,smallest:4KiB"]}')
    result = row("bench", "--suite", suite, "--memory-only")
    assert result["allocator"] == "size-classes,smallest:4KiB"


def test_the_example_passes_stress(tmp_path):
    allocrig("stress", "-a", EXAMPLE, "--events", 3000, cwd=tmp_path)


def test_the_example_is_short_and_list_describes_it():
    assert len((ROOT / "allocators/example/size_classes.c").read_text().splitlines()) < 100
    assert row("list", EXAMPLE)["options"][0]["name"] == "smallest"


@pytest.mark.skipif(SANITIZED, reason="the installed files are the same in every build")
def test_the_example_builds_against_an_installed_copy(tmp_path):
    def run(*command, **options):
        return subprocess.check_output(command, cwd=tmp_path, text=True, **options)

    run("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    example = prefix / "share/allocrig/example"
    run("cmake", "-S", example, "-B", "made", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "made")
    found = environment(PKG_CONFIG_PATH=prefix / "share/pkgconfig")
    flags = run("pkg-config", "--cflags", "allocrig", **found).split()
    run("cc", "-shared", "-fPIC", *flags, example / "size_classes.c", "-o", "mine.so")

    names = ["made/size_classes.so", "mine.so"]
    results = rows("run", write_trace(tmp_path, REUSE), *each(*names), cwd=tmp_path)
    assert [result["allocator"] for result in results] == names
    assert [result["peak_reserved_bytes"] for result in results] == [9216, 9216]


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("way", "status", "words"),
    [
        ("newer-version", 2, "version 2, and this program takes version 1"),
        ("no-size", 2, "RIG_ALLOCATOR_HEADER"),
        ("no-free", 2, "no `free`"),
        ("bad-kind", 2, "`kind`"),
        ("crashes-when-loaded", 2, "while loading, it was killed by SIGABRT"),
        ("needs-memory", 2, "add -t cpu"),
        ("unavailable", 3, "the moon is in the wrong phase"),
    ],
)
def test_a_wrong_table_is_refused(way, status, words):
    assert words in refusal("run", SMALL, "-a", AWKWARD, status=status, **environment(AWKWARD=way))


def test_a_file_that_is_no_plugin_is_refused(tmp_path):
    assert "rig_plugin_allocator" in refusal("run", SMALL, "-a", BUILD / "tests/bump_malloc.so")
    assert "No such file" in refusal("run", SMALL, "-a", tmp_path / "absent.so")
    shutil.copy(__file__, tmp_path / "text.so")
    assert "does not load" in refusal("run", SMALL, "-a", tmp_path / "text.so")


@pytest.mark.parametrize(
    ("way", "crash"),
    [
        ("older", None),
        ("chatty", None),
        ("crashes", "was killed by SIGTRAP (Trace/breakpoint trap)"),
        ("crashes-when-timed", "was killed by SIGABRT (Aborted)"),
        ("crashes-when-walked", "was killed by SIGABRT (Aborted)"),
        ("exits", "exited with status 0"),
    ],
)
def test_a_plugin_cannot_spoil_the_results(way, crash):
    awkward, after = rows("run", SMALL, *each(AWKWARD, "torch"), **environment(AWKWARD=way))
    assert awkward["crash"] == crash
    assert after["fits"]


@pytest.mark.parametrize("way", ["crashes", "crashes-when-timed", "crashes-when-walked"])
def test_a_plugin_that_crashes_is_not_drawn(tmp_path, way):
    options = {"cwd": tmp_path, **environment(AWKWARD=way)}
    message = refusal("run", SMALL, "-a", AWKWARD, "--export", "out.pickle", **options)
    assert "awkward cannot be exported: it was killed" in message
    assert "it was killed" in refusal("report", SMALL, "-a", AWKWARD, "-o", "out.html", **options)
    assert not list(tmp_path.iterdir())
    allocrig("report", SMALL, *each("torch", AWKWARD), "-o", "out.html", **options)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_child_outlives_the_program(how):
    command = [PROGRAM, "run", SMALL, "-a", AWKWARD]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, **environment(AWKWARD="hangs")
    ) as parent:
        child = int(parent.stderr.readline())
        parent.send_signal(how)
    deadline = time.monotonic() + 30
    while is_running(child) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not is_running(child)
