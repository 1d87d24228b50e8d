"""Small files that stand for huge ones are refused under a cap on memory, for the right reason."""

import gzip
import io
import json
import pickle
import resource
import struct
import subprocess
import zipfile

import pytest
from rig import MIB, document, refusal, row
from snapshots import entry, freed, segment


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (640 * MIB, 640 * MIB))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def repeated(head, item, megabytes, tail=b""):
    """Returns gzip of `item` over and over, made quickly from equal members."""
    member = gzip.compress(item * (MIB // len(item)))
    return gzip.compress(head) + member * megabytes + gzip.compress(tail)


def shared_histories():
    history = [entry("alloc", 0, 512), *freed(0, 512)] * 1_300_000
    return pickle.dumps({"segments": [], "device_traces": [history] * 64})


def shared_blocks():
    blocks = [{"size": 512, "state": "active_allocated"}] * 100_000
    first = segment(0, 512 * len(blocks)) | {"blocks": blocks}
    return pickle.dumps([first | {"address": i << 30} for i in range(2000)])


def gaps_in_the_memo():
    puts = (b"r" + struct.pack("<I", i * 1000) for i in range(1_600_000))
    return b"\x80\x02N" + b"".join(puts) + b"."


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files:
            archive.writestr(name, data)
    return buffer.getvalue()


def nested():
    data = b"op,id,bytes\nalloc,1,1\n"
    for _ in range(9):
        data = zipped([("inner", data)])
    return data


def spaces_under_zstd():
    frame = subprocess.check_output(["zstd", "-q"], input=b" " * 64 * MIB)
    return subprocess.check_output(["zstd", "-q"], input=b'{"traceEvents": []}') + frame * 64


MEMORY = "of memory, which is the limit for a file of its size"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (shared_histories, MEMORY),
        (shared_blocks, MEMORY),
        (gaps_in_the_memo, MEMORY),
        (lambda: repeated(b"\x80\x04](", b"N", 240, b"e."), MEMORY),
        (lambda: repeated(b"\x80\x04N", b"\x94", 240, b"."), MEMORY),
        (lambda: repeated(b"\x80\x04]", b"(" + b"J\xff\xff\xff\xff" * 99 + b"e", 240), MEMORY),
        (lambda: repeated(b'{"segments": [', b"-1,", 240, b"0]}"), MEMORY),
        (lambda: repeated(b"id,lower,upper,size\n", b"a,0,1,1\n", 240), MEMORY),
        (spaces_under_zstd, "it unpacks to more than 4096 times its size"),
        (nested, "packed more than 8 times"),
        (lambda: zipped((f"{i}/", b"") for i in range(70_000)), "more than 65536 files"),
    ],
)
def test_a_trace_past_a_limit(tmp_path, make, cause):
    (tmp_path / "trace").write_bytes(make())
    assert cause in refusal("info", tmp_path / "trace", preexec_fn=capped)


def results(**context):
    made = document("run", "loss-sum", "-a", "torch")
    made["context"] |= context
    return json.dumps(made).encode()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: repeated(b'{"schema": 1, "results": [', b"0,", 240, b"0]}"), "limit"),
        (lambda: repeated(b"[", b"[],", 240, b"0]"), "limit"),
        (lambda: repeated(b"{}", b" ", 300), "limit"),
        (lambda: repeated(b"{} ", b"0 ", 100), "not valid JSON"),
        (lambda: b"[" + b"123456," * 5_000_000 + b"0]", "4194304 values"),
        (lambda: results(**{str(i): 0 for i in range(2000)}), "more than 1024 keys"),
        (lambda: results(host=json.loads('{"a":' * 200 + "0" + "}" * 200)), '"host" is more than'),
    ],
)
def test_results_past_a_limit(tmp_path, make, cause):
    path = tmp_path / "results.json"
    path.write_bytes(make())
    assert cause in refusal("compare", path, path, preexec_fn=capped)


def test_objects_that_a_pickle_names_many_times_cost_no_more_than_their_mentions(tmp_path):
    wide = dict.fromkeys(range(200_000))
    long_name = "f" * 8 * MIB
    frames = [{"filename": long_name, "line": i, "name": "f"} for i in range(5000)]
    data = {"segments": [], "device_traces": [[entry("alloc", 0, 512, frames=frames)]]}
    path = tmp_path / "snapshot.pickle"
    path.write_bytes(pickle.dumps(data | {"external_annotations": [wide] * 200_000}))
    assert row("info", path, preexec_fn=capped)["allocations"] == 1
