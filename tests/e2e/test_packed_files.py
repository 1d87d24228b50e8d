"""Files as people pass them around: packed, in folders, piped, or saved in another way."""

import base64
import bz2
import gzip
import json
import lzma
import os
import pickle
import random
import subprocess
import tarfile
import zipfile

import pytest
from rig import PROGRAM, RECORDINGS, allocrig, document, refusal, row, rows, snapshot
from snapshots import load, tiny

pytestmark = pytest.mark.sanitized

NAME = "side_stream_prefetch.expandable"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 99\n" % (b"0" * 64)
COMPRESSORS = {
    "gz": gzip.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "bz2": bz2.compress,
    "zst": lambda data: subprocess.check_output(["zstd", "-q"], input=data),
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, data):
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    with open(name, "wb") as file:
        file.write(data)
    return name


def pack(name, files):
    """Writes a folder or an archive, as its name says."""
    if name.endswith(".zip"):
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            for member, data in files.items():
                archive.writestr(member, data)
        return name
    folder = name.split(".")[0]
    paths = [write(f"{folder}/{member}", data) for member, data in files.items()]
    if name != folder:
        with tarfile.open(name, "w:" + name.partition(".tar")[2].strip(".")) as archive:
            for path in paths:
                archive.add(path)
    return name


def everything(trace, **options):
    """Returns the whole trace, stacks and facts included, as text."""
    return allocrig("convert", trace, "--to", "csv", "-o", "-", **options).stdout


def plain(path):
    return gzip.decompress(path.read_bytes())


def page(data):
    """As PyTorch 2.1 and later write it; the system's PyTorch may be older."""
    padded = data + b"\0" * (3 - len(data) % 3)
    files = json.dumps([{"name": "snapshot.pickle", "base64": base64.b64encode(padded).decode()}])
    return f"\n<!DOCTYPE html>\n<script>\nconst local_files = {files}\n</script>\n".encode()


@pytest.mark.parametrize("ending", [*COMPRESSORS, "zip", "tar", "tar.gz", "tar.xz"])
@pytest.mark.parametrize("source", [snapshot(NAME), RECORDINGS / "rmm/gnn_sampled_train.csv.gz"])
def test_a_packed_file_gives_the_plain_files_result(source, ending):
    data = plain(source)
    name = write(source.stem, data)
    packed = (
        write(f"{name}.{ending}", COMPRESSORS[ending](data))
        if ending in COMPRESSORS
        else pack(f"upload.{ending}", {name: data})
    )
    assert rows("info", packed) == rows("info", name)
    with subprocess.Popen(["cat", packed], stdout=subprocess.PIPE) as pipe:
        assert everything("-", stdin=pipe.stdout) == everything(name)


@pytest.mark.parametrize("ending", COMPRESSORS)
def test_streams_joined_end_to_end_are_one_file(ending):
    halves = b"op,id,bytes\nalloc,a,1", b"0\nalloc,b,5\n"
    path = write("joined", b"".join(map(COMPRESSORS[ending], halves)))
    assert row("info", path)["peak_live_bytes"] == 15


@pytest.mark.parametrize("ending", [*COMPRESSORS, "zip", "tar.gz"])
def test_damaged_packing_is_never_read_as_another_trace(ending):
    data = b"op,id,bytes\n" + b"".join(b"alloc,%d,%d\n" % (i, i * i) for i in range(3000))
    name = "t." + ending
    if ending in COMPRESSORS:
        write(name, COMPRESSORS[ending](data))
    else:
        pack(name, {"t.csv": data})
    with open(name, "rb") as file:
        whole = file.read()
    expected = everything(name)
    generator = random.Random(1)
    for _ in range(8):
        at = generator.randrange(16, len(whole))
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]):
            done = allocrig("convert", write(name, damaged), "--to", "csv", "-o", "-", status=None)
            assert (done.returncode, done.stdout) in ((2, ""), (0, expected))


@pytest.mark.parametrize("name", ["job", "job.zip", "job.tar.gz"])
def test_the_ranks_of_a_job_are_found_among_its_other_files(name):
    data = pickle.dumps(tiny())
    files = {
        "rank10.pickle": data,
        "rank2.pickle.gz": gzip.compress(data),
        "läufe/rank3.json": json.dumps(tiny()).encode(),
        "__MACOSX/._rank10.pickle": b"\0\5\26\7",
        ".git/rank0.pickle": b"",
        "train.log": b"loss 1.0\n",
        "config.json": b'{"lr": 1}',
        "vocabulary.pkl": pickle.dumps({"a": 1}),
        "earlier.json": json.dumps(document("info", "loss-sum")).encode(),
    }
    found = rows("diagnose", pack(name, files))
    assert [each["trace"] for each in found] == ["rank3", "rank2", "rank10"]
    allocrig("report", name, "-o", "page.html")
    assert "convert them one by one" in refusal("convert", name, "-o", "all.csv")


@pytest.mark.parametrize("name", ["job", "job.tar.gz"])
def test_ranks_with_one_file_name_are_told_apart_by_their_folders(name):
    pack(name, {f"out/rank{i}/dump.pickle": pickle.dumps(tiny()) for i in (1, 0)})
    assert [e["trace"] for e in rows("info", name)] == ["rank0/dump.pickle", "rank1/dump.pickle"]


@pytest.mark.parametrize("name", ["job", "job.zip"])
@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "empty"), (LFS_POINTER, "Git LFS"), (pickle.dumps(tiny())[:-9], "truncated")],
)
def test_a_rank_that_cannot_be_read_is_not_passed_over(name, data, cause):
    message = refusal("info", pack(name, {"r0.pickle": pickle.dumps(tiny()), "r1.pickle": data}))
    assert f"{name}: r1.pickle: " in message
    assert cause in message


@pytest.mark.parametrize("make_link", [os.link, os.symlink])
def test_a_rank_that_is_only_a_link_is_not_passed_over(make_link):
    make_link(write("job/rank0.pickle", pickle.dumps(tiny())), "job/rank1.pickle")
    os.symlink("absent", "job/latest")
    with tarfile.open("job.tar", "w") as archive:
        archive.add("job")
    assert "rank1.pickle: it is a link" in refusal("info", "job.tar")
    os.remove("job/rank1.pickle")
    assert row("info", "job")["trace"] == "rank0"
    os.symlink("absent", "job/rank1.pickle")
    assert "rank1.pickle: it is a broken link" in refusal("info", "job")


def test_a_label_keeps_the_ranks_of_a_folder_apart():
    write("ranks/rank0.pickle", pickle.dumps(tiny()))
    assert row("info", "ranks", "--label", "job")["trace"] == "job"
    write("ranks/rank1.pickle", pickle.dumps(tiny()))
    assert [r["trace"] for r in rows("info", "ranks", "--label", "job")] == [
        "job/rank0",
        "job/rank1",
    ]
    allocrig("run", "ranks", "--label", "job", "--json", "job.json")
    allocrig("compare", "job.json", "job.json")


def test_a_folder_with_a_pipe_and_a_loop_is_read_without_waiting():
    pack("job", {"rank0.pickle": pickle.dumps(tiny())})
    os.mkfifo("job/pipe.pickle")
    os.symlink(".", "job/again")
    assert row("info", "job", timeout=20)["trace"] == "rank0"


def test_a_folder_with_no_trace_says_what_it_has():
    message = refusal("run", pack("job", {"a.json": b"{}"}))
    assert "job: it holds no trace: a.json is JSON" in message


def test_an_rmm_log_in_an_archive_keeps_the_device_of_its_name():
    log = b"Action,Pointer,Size\nallocate,0x10,8\n"
    pack("logs.zip", {"log.dev0.txt": log, "log.dev3.txt": log})
    assert [each["device"] for each in rows("info", "logs.zip")] == [0, 3]


def test_standard_input_is_refused_if_it_is_a_terminal():
    leader, terminal = os.openpty()
    assert "standard input: it is a terminal" in refusal("info", "-", stdin=terminal, timeout=20)
    os.close(leader)
    os.close(terminal)


@pytest.mark.parametrize("program", [NAME, "cuda_graphs", "frame_held.outofmemory"])
@pytest.mark.parametrize(
    "encode",
    [
        lambda data: json.dumps(data).encode(),
        lambda data: json.dumps(data, indent=1, sort_keys=True).encode("utf-8-sig"),
        lambda data: page(pickle.dumps(data)),
    ],
    ids=["json", "sorted json", "page"],
)
def test_a_snapshot_is_the_same_however_it_is_written(program, encode):
    assert everything(write("dump", encode(load(program)))) == everything(snapshot(program))


def without_freed(data):
    """Does to a history what trace_plot's filter_freed does."""
    kept, allocated = {}, {}
    for index, each in enumerate(data["device_traces"][0]):
        if each["action"] == "alloc":
            allocated[each["addr"]] = index
        if each["action"] == "free_requested" and each["addr"] in allocated:
            del kept[allocated.pop(each["addr"])]
        elif each["action"] != "free_completed":
            kept[index] = each
    return data | {"device_traces": [list(kept.values())]}


@pytest.mark.parametrize(
    "program",
    ["growing_cat", "scoped_temp", "growing_cat.expandable", "gpt2_varlen_train.truncated"],
)
def test_a_page_without_the_freed_blocks_is_refused(program):
    filtered = page(pickle.dumps(without_freed(load(program))))
    assert "filter_freed" in refusal("info", write("a.html", filtered))


def test_a_page_of_a_program_that_frees_nothing_is_read():
    data = without_freed(tiny())
    assert row("info", write("a.html", page(pickle.dumps(data))))["allocations"] == 1


def test_json_keeps_text_and_numbers_exact():
    data = tiny()
    frames = [{"filename": 'C:\\é "\U0001f600".py', "line": 7, "name": "f"}]
    data["device_traces"][0][1] |= {"frames": frames, "stream": 2**64 - 1}
    data["allocator_settings"] = {"max_split_size": -1, "garbage_collection_threshold": 6e-1}
    expected = everything(write("a.pickle", pickle.dumps(data)))
    assert "garbage_collection_threshold" in expected
    assert everything(write("a.json", json.dumps(data).encode())) == expected
    assert "truncated" in refusal("info", write("a.json", json.dumps(data).encode()[:-30]))
    assert "truncated" in refusal("info", write("a.html", page(pickle.dumps(data))[:-60]))


@pytest.mark.parametrize("as_zip", [True, False])
def test_a_snapshot_saved_by_torch(as_zip):
    torch = pytest.importorskip("torch")
    torch.save(load(NAME), "rank0.pt", _use_new_zipfile_serialization=as_zip)
    assert everything("rank0.pt") == everything(snapshot(NAME))
    torch.save({"weight": torch.ones(3)}, "model.pt", _use_new_zipfile_serialization=as_zip)
    assert "imports or calls Python code" in refusal("info", "model.pt")
    subprocess.run(["tar", "czf", "job.tgz", "model.pt", "rank0.pt"], check=True)
    assert row("info", "job.tgz")["trace"] == "rank0"


@pytest.mark.parametrize(
    ("data", "what"),
    [
        (LFS_POINTER, "it is a Git LFS pointer, not "),
        (b"<!DOCTYPE html><title>Sign in</title>", "it is an HTML page with no snapshot in it"),
        (b"7z\xbc\xaf\x27\x1c", "it is a 7-Zip archive"),
        ("{}".encode("utf-16"), "it is UTF-16 text"),
    ],
)
def test_a_file_of_another_kind_is_named(data, what):
    path = write("file.pickle.gz", data)
    assert what in refusal("run", path)
    assert what in refusal("compare", path, path)


def test_results_and_traces_are_not_taken_for_each_other():
    allocrig("run", "loss-sum", "--json", "results.json")
    assert "results.json: it is a result file of allocrig, not a trace" in refusal(
        "diagnose", "results.json"
    )
    for trace, what in [
        (snapshot(NAME), "a PyTorch memory snapshot"),
        (write("s.json", json.dumps(tiny()).encode()), "a PyTorch memory snapshot"),
        (RECORDINGS / "profiler/large_cpu_tensor.json.gz", "a profiler trace"),
        (RECORDINGS / "rmm/moe_train.csv.gz", "an RMM log"),
        (RECORDINGS / "programs/gcc_compile.rig", "a .rig trace"),
    ]:
        assert f"it is {what}, not the --json output" in refusal("compare", "results.json", trace)


def test_results_can_be_packed_or_piped():
    data = subprocess.check_output([PROGRAM, "run", "loss-sum", "-a", "torch", "--json", "-"])
    old = pack("artifact.zip", {"gate.xml": b"<a/>", "old.json": data})
    assert row("compare", old, "-", input=data.decode())["verdict"] == "unchanged"
    allocrig("report", old, write("new.json.xz", lzma.compress(data)), "-o", "trend.html")
