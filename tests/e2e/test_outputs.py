"""An output replaces its own kind of file, and nothing else."""

import gzip
import json
import pickle
import shutil
import tarfile

import pytest
from rig import BUILD, RECORDINGS, ROOT, allocrig, refusal, row, snapshot

TRACE = "inline_cuda"
RMM_LOG = RECORDINGS / "rmm" / "moe_train.csv.gz"
PLUGIN = BUILD / "lib" / "allocrig" / "size_classes.so"
BENCH = f"bench {TRACE} -a tlsf --benchmark_repetitions=1 --benchmark_min_time=0.0001"
COMPARE = "compare base.json base.json"

# The kind of file, its name, and the command, to which that name is appended.
OUTPUTS = [
    ("json", "out", f"run {TRACE} --json "),
    ("json", "out", f"info {TRACE} --json "),
    ("json", "out", f"verify {TRACE} --json "),
    ("json", "out", f"diagnose {TRACE} --json "),
    ("json", "out", f"tune {TRACE} --json "),
    ("json", "out", "list torch --json "),
    ("json", "out", "stress -a tlsf --events 100 --no-faults inline-cuda --json "),
    ("json", "out", f"{BENCH} --json "),
    ("comparison", "out", f"{COMPARE} --json "),
    ("page", "out", f"report {TRACE} -o "),
    ("markdown", "out", f"{COMPARE} --markdown "),
    ("junit", "out", f"{COMPARE} --junit "),
    ("action", "out", f"{BENCH} --github-action "),
    ("bencher", "out", f"{BENCH} --bencher "),
    ("gbench", "out", f"{BENCH} --benchmark_out="),
    ("gbench", "out", f"{BENCH} --benchmark_out_format=csv --benchmark_out="),
    ("gbench", "out", f"{BENCH} --benchmark_out_format=console --benchmark_out="),
    ("export", "out.pickle", f"run {TRACE} --export "),
    ("export", "out.json", f"run {TRACE} --export "),
    ("rig", "out.rig", f"convert {TRACE} -o "),
    ("rig", "out.rig.gz", "record -q sort base.json -o "),
    ("csv", "out.csv.gz", "convert gpt2_started_late -o "),
    ("csv", "out.csv", "convert two.csv -o "),
    ("rmm", "out.rmm.csv", f"convert {TRACE} -o "),
    ("rmm", "out.rmm.csv", f"convert {RMM_LOG} -o "),
    ("minimalloc", "out.minimalloc.csv", "convert side_stream_prefetch -o "),
]
each_output = pytest.mark.parametrize(("kind", "name", "command"), OUTPUTS)


def prepare(folder):
    allocrig("run", TRACE, "--json", folder / "base.json")
    (folder / "two.csv").write_text("op,id,bytes,device\nalloc,a,1,0\nalloc,b,2,0\nalloc,a,3,1\n")
    return folder


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    """One file of each kind."""
    folder = prepare(tmp_path_factory.mktemp("ours"))
    made = {}
    for kind, name, command in {output[0]: output for output in OUTPUTS}.values():
        allocrig(*(command + name).split(), cwd=folder)
        made[kind] = (folder / name).read_bytes()
        (folder / name).unlink()
    return made


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    """Files that allocrig did not write, each with the words that must describe it."""
    archive = tmp_path_factory.mktemp("theirs") / "traces.tar.gz"
    with tarfile.open(archive, "w:gz") as packed:
        packed.add(ROOT / "tests/data/version_1.rig", "one.rig")
    empty_snapshot = {"device_traces": [[]], "segments": []}
    return [
        ("PyTorch memory snapshot", snapshot(TRACE).read_bytes()),
        ("PyTorch memory snapshot", pickle.dumps(empty_snapshot, protocol=2)),
        ("PyTorch memory snapshot", json.dumps(empty_snapshot).encode()),
        ("profiler trace", (RECORDINGS / "profiler/large_cpu_tensor.json.gz").read_bytes()),
        ("RMM log", gzip.decompress(RMM_LOG.read_bytes())[:9000]),
        ("RMM log", gzip.decompress(RMM_LOG.read_bytes())[:9000].replace(b"\n", b"\r\n")),
        ("CSV trace", b"op,id,bytes\nalloc,0,600\nfree,0,\n"),
        ("CSV trace", b"op,id,bytes\nalloc,7,600\nfree,7,600\n"),
        ("MiniMalloc problem", b"id,lower,upper,size\n0,5,9,64\n1,0,6,64\n"),
        ("shared library", PLUGIN.read_bytes()),
        ("archive", archive.read_bytes()),
        ("JSON", (ROOT / "workloads/suites/quick.json").read_bytes()),
        ("HTML page", b"<!DOCTYPE html>\n<html><head></head></html>"),
        ("text", b"\n"),
    ]


@each_output
def test_a_command_can_be_run_again(tmp_path, kind, name, command):
    (prepare(tmp_path) / name).touch()
    for _ in range(2):
        allocrig(*(command + name).split(), cwd=tmp_path)
        assert (tmp_path / name).stat().st_size > 0, kind


@each_output
def test_no_other_file_is_replaced(tmp_path, ours, theirs, kind, name, command):
    path = prepare(tmp_path) / name
    alike = {kind, "comparison"} if kind == "json" else {kind}
    others = [("", content) for other, content in ours.items() if other not in alike]
    for words, content in theirs + others:
        path.write_bytes(content)
        message = refusal(*(command + name).split(), cwd=tmp_path)
        assert f"{name}: it is " in message
        assert words in message
        assert path.read_bytes() == content
    allocrig(*(command + name).split(), "--force", cwd=tmp_path)
    assert path.read_bytes() != content


@pytest.mark.sanitized
def test_a_forgotten_name_loses_no_rank_and_no_plugin(tmp_path):
    ranks = [shutil.copy(snapshot(TRACE), tmp_path / f"rank{i}.pickle") for i in range(2)]
    assert "--force" in refusal("diagnose", "--json", *ranks)
    plugin = shutil.copy(PLUGIN, tmp_path / "p.so")
    assert "shared library" in refusal("run", TRACE, "-a", plugin, "--json", plugin)
    assert row("run", ranks[0], "-a", plugin)["fits"]


def test_force_does_not_overwrite_an_operand(tmp_path):
    trace = shutil.copy(snapshot(TRACE), tmp_path / "a.pickle")
    assert "it is an input" in refusal("info", trace, "--json", trace, "--force")


def test_an_input_is_kept_however_it_is_named(tmp_path):
    trace = tmp_path / "a.rig"
    allocrig("convert", TRACE, "-o", trace)
    assert "it is an input" in refusal("convert", tmp_path, "--events", "2", "-o", trace)
    with trace.open() as piped:
        assert "it is an input" in refusal(
            "convert", "-", "--events", "2", "-o", trace, stdin=piped
        )


def test_stored_and_reformatted_outputs_are_still_ours(tmp_path):
    allocrig("convert", TRACE, "-o", shutil.copy(ROOT / "tests/data/version_1.rig", tmp_path))
    stored = json.loads((ROOT / "results/quick.json").read_text())
    for options in ({}, {"indent": 2, "sort_keys": True}, {"separators": ",:"}):
        (tmp_path / "out.json").write_text(json.dumps(stored, **options))
        allocrig("info", TRACE, "--json", tmp_path / "out.json")


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("--gpu-memory 24", "write 24GiB"),
        ("--gpu-memory 24576", "write 24576MiB"),
        ("--gpu-memory 24GiB --overhead 530", "write 530MiB"),
        ("--limit 24", "write 24GiB, or 24B"),
    ],
)
def test_a_size_that_lost_its_unit_is_refused(options, advice):
    assert advice in refusal("run", TRACE, *options.split())
    assert row("run", TRACE, "-a", "torch", *f"{options}B".split())["trace"] == TRACE


def test_bench_saves_every_row_of_many_short_traces_before_an_error(tmp_path):
    trace = tmp_path / "many.csv"
    trace.write_text("op,id,bytes,device\n" + "".join(f"alloc,0,1,{i}\n" for i in range(2000)))
    refusal("bench", trace, "absent.csv", "--memory-only", "--json", tmp_path / "out.json")
    saved = json.loads((tmp_path / "out.json").read_text())
    assert (len(saved["results"]), saved["context"]["finished"]) == (4000, False)
