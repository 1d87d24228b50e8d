"""`run` and the command line around it: options, output and rough handling."""

import json
import os
import subprocess

import pytest
from rig import GIB, MIB, PROGRAM, VALIDATOR, allocrig, document, refusal, row, rows, snapshot
from snapshots import save, tiny

pytestmark = pytest.mark.sanitized
SMALL = snapshot("scoped_temp")


def test_the_main_job(tmp_path):
    output = tmp_path / "out.json"
    allocators = ["torch", "torch,expandable_segments:True"]
    table = allocrig(
        "run",
        "gpt2_varlen_train.pickle.gz",
        *(f"--allocator={a}" for a in allocators),
        "--json",
        output,
    ).stdout
    assert [line.split()[:4] for line in table.splitlines()[2:5]] == [
        ["(recorded)", "3.71", "GiB", "26.3%"],
        ["torch", "3.71", "GiB", "26.3%"],
        ["torch,expandable_segments:True", "2.98", "GiB", "8.1%"],
    ]
    written = json.loads(output.read_text())
    VALIDATOR.validate(written)
    assert [(r["trace"], r["allocator"]) for r in written["results"]] == [
        ("gpt2_varlen_train", a) for a in allocators
    ]


def test_all_but_the_timings_repeats():
    first, second = (document("run", snapshot("side_stream_prefetch")) for _ in range(2))
    for each in first["results"] + second["results"]:
        assert each.pop("throughput")["events_per_second"] > 0
    assert first == second


def test_direct_and_null():
    direct, null = rows("run", SMALL, "-a", "direct", "-a", "null")
    assert (direct["peak_reserved_bytes"], direct["driver"]["calls"]) == (5 * MIB, 10)
    # Five times cudaMalloc and cudaFree, a sixth of the way from 2 MiB to 20 MiB.
    assert direct["driver"]["estimated_seconds"] == pytest.approx(5 * (36.5 + 31 + 10 / 6) * 1e-6)
    assert (null["peak_reserved_bytes"], null["fragmentation"]["waste"]) == (0, None)
    assert row("run", SMALL, "-a", "direct", "--limit", 5 * MIB - 1)["oom"]["event"] == 0


@pytest.mark.parametrize(
    ("typed", "size"),
    [
        ("24GiB", 24 * GIB),
        ("31.75 GiB", 32512 * MIB),
        ("80G", 80 * GIB),
        ("512mb", 512 * MIB),
        ("9007199254740993", 2**53 + 1),
    ],
)
def test_sizes_as_people_type_them(typed, size):
    assert row("run", SMALL, "-a", "torch", "--limit", typed)["limit_bytes"] == size


def test_a_card_loses_its_overhead():
    card = ["run", SMALL, "-a", "torch", "--gpu-memory", "1GiB"]
    assert row(*card)["limit_bytes"] == GIB - 530 * MIB
    assert row(*card, "--overhead", "1010MiB")["oom"] is not None


def test_options_that_cannot_change_placement_are_accepted():
    spec = "torch,pinned_num_register_threads:8, release_lock_on_cudamalloc:True,backend:native"
    assert row("run", snapshot("gpt2_started_late"), "-a", spec)["start"] == "recorded"


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["rnu"], "did you mean 'run'"),
        (["run"], "usage: allocrig run"),
        (["run", SMALL, "--limt", "1G"], "did you mean '--limit'"),
        (["run", SMALL, "-a", "troch"], "did you mean 'torch'"),
        (["run", SMALL, "-t", "sin"], "did you mean 'sim'"),
        (["run", SMALL, "-a", "torch,expandable_segment:True"], "mean 'expandable_segments'"),
        (["run", SMALL, "-a", "torch,expandable_segments"], "needs a value"),
        (["run", SMALL, "-a", "torch,expandable_segments:Ture"], "neither True nor False"),
        (["run", SMALL, "-a", "torch,max_split_size_mb:16"], "at least"),
        (["run", SMALL, "-a", "torch,roundup_power2_divisions:3"], "power of two"),
        (["run", SMALL, "-a", "torch,garbage_collection_threshold:1"], "below 1"),
        (["run", SMALL, "-a", "torch,backend:cudaMallocAsync"], "needs the cuda target"),
        (["run", SMALL, "--limit", "1,5G"], "not a size"),
        (["run", SMALL, "--limit", "-1"], "not a size"),
        (["run", SMALL, "--limit", "99999999999EiB"], "too large"),
        (["run", "/no/such/file"], "/no/such/file"),
        (["run", SMALL, "--json", "/no/such/out.json"], "cannot write"),
    ],
)
def test_a_slip_gets_a_hint(arguments, hint):
    assert hint in refusal(*arguments)


def test_an_input_is_never_overwritten(tmp_path):
    path = save(tmp_path, tiny())
    before = path.read_bytes()
    (tmp_path / "link").symlink_to(path)
    assert "it is an input" in refusal("run", path, "--json", tmp_path / "link")
    assert path.read_bytes() == before


def test_a_full_disk_is_the_environments_fault():
    assert "No space left" in refusal("run", SMALL, "--json", "/dev/full", status=3)


def test_a_closed_pipe_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([PROGRAM, "list"], stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (-13, b"")


def test_any_path_and_locale(tmp_path):
    path = save(tmp_path, tiny(), name="след памяти 1.pkl")
    for locale in ("C", "de_DE.UTF-8"):
        replayed = row("run", path, "-a", "torch", env={**os.environ, "LC_ALL": locale})
        assert (replayed["trace"], replayed["fragmentation"]["waste"]) == ("след памяти 1", 0.5)


def test_names_cannot_drive_the_terminal(tmp_path):
    data = tiny()
    frames = [{"filename": "\x1b]0;title\x07.py", "line": 1, "name": "\x1b[2J\x9b\u202e\udcff"}]
    data["device_traces"][0].append({"action": "oom", "size": GIB, "frames": frames})
    path = save(tmp_path, data, name="\x1b[31m.pickle")
    for command in ("info", "run"):
        assert not set(allocrig(command, path).stdout) & set("\x1b\x07\x9b\u202e")
        assert rows(command, path)[0]["recorded_oom"]["stack"][0]["file"] == frames[0]["filename"]


def test_list_names_each_allocator_with_its_kind():
    kinds = {r["name"]: r["kind"] for r in rows("list") if r["category"] == "allocator"}
    assert (kinds["torch"], kinds["direct"], kinds["null"]) == ("verified-model", "own", "own")


def test_an_absurd_request_is_not_mapped_page_by_page(tmp_path):
    path = tmp_path / "huge.csv"
    path.write_text(f"op,id,bytes\nalloc,0,{1 << 60}\n")
    paged = row("run", path, "-a", "torch,expandable_segments:True", timeout=20)
    assert paged["oom"]["bytes"] == 1 << 60


def test_an_empty_baseline_is_no_gate(tmp_path):
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    allocrig("run", SMALL, "--json", new)
    old.write_text(json.dumps({**json.loads(new.read_text()), "results": []}))
    assert "no rows" in refusal("compare", old, new)
