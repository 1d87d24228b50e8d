"""Rows and columns of CSV that must not be dropped in silence, and text that must not be kept."""

import gzip

import pytest
from rig import RECORDINGS, allocrig, refusal, row, rows

pytestmark = pytest.mark.sanitized


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "trace.csv").write_text(text)
        return tmp_path / "trace.csv"

    return write


def peaks(path):
    return {each["device"]: each["peak_live_bytes"] for each in rows("info", path)}


@pytest.mark.parametrize(
    "text",
    [
        "id,lower,upper,size\n#1,0,2,8\n# off,0,2,64\n#note, with, some, commas, in it\n#b,1,3,4\n",
        "id,op,bytes\n#1,alloc,1\n#1,free\n#2,alloc,12\n#a note,here\n# 3,alloc,64\n",
        "op,id,bytes\nalloc,#1,12\n#alloc,2,64\n",
        "Thread,Action,Pointer,Size\n#N/A,allocate,0x10,12\n#7,allocate,0x20,64\n",
        "lower,id,upper,size\n0,#1,2,12\n#0,b,2,64\n",
    ],
)
def test_an_id_may_start_with_a_hash(file, text):
    assert peaks(file(text)) == {0: 12}


TWO_ROWS = [
    "op,id,bytes,{}\nalloc,a,8,{}\nalloc,b,4,{}\n",
    "id,lower,upper,size,{}\na,0,2,8,{}\nb,0,2,4,{}\n",
    "Action,Pointer,Size,{}\nallocate,0x10,8,{}\nallocate,0x20,4,{}\n",
]


@pytest.mark.parametrize("form", TWO_ROWS)
def test_devices_are_never_merged(file, form):
    for name in (
        "device",
        "device_id",
        "Device ID",
        "deviceId",
        "DEVICEID",
        "gpu_id",
        "device_index",
    ):
        assert peaks(file(form.format(name, 0, 1))) == {0: 8, 1: 4}
    for names, first, second in [
        ("rank", "0", "1"),
        ("device,pid", "0,7", "0,8"),
        ("device,device_id", "0,0", "0,1"),
        ("device_id,device", "0,0", "1,0"),
    ]:
        assert "line 3: a column such as" in refusal(
            "info", file(form.format(names, first, second))
        )
    assert peaks(file(form.format("gpu", "A100", "A100"))) == {0: 12}
    assert peaks(file(form.format("rank,device,device_id", "8,0,0", "9,1,1"))) == {0: 8, 1: 4}


@pytest.mark.parametrize("form", TWO_ROWS)
def test_a_column_of_units_is_not_ignored(file, form):
    assert peaks(file(form.format("unit", "B", "Bytes"))) == {0: 12}
    assert "line 3: the unit column" in refusal("info", file(form.format("Unit", "B", "MiB")))


@pytest.mark.parametrize(
    ("name", "other"),
    [("stream", "stream_id"), ("thread", "tid"), ("pool", "pool_id"), ("alignment", "align")],
)
def test_columns_under_their_other_names(file, name, other):
    def hashed(names, first, second):
        return row("info", file(TWO_ROWS[0].format(names, first, second)))["trace_hash"]

    assert hashed(other, 2, 4) == hashed(name, 2, 4) != hashed("note", 2, 4)
    assert hashed(f"{other},{name}", "8,2", "8,4") == hashed(name, 2, 4)


def test_an_rmm_log_cut_at_any_byte_is_read_up_to_there(file):
    lines = [
        "Thread,Time,Action,Pointer,Size,Stream\n",
        "71,10:00:00.000001,allocate,0x7f00,256,0x5a1\n",
        "71,10:00:00.000002,allocate,0x7f80,1024,0x5a1\n",
    ]
    for length in range(len(lines[2]) + 1):
        read = row("info", file(lines[0] + lines[1] + lines[2][:length]))
        whole = length >= len(lines[2]) - 1
        assert read["peak_live_bytes"] == (1280 if whole else 256)
        assert read["ends_early"] == (length > 0 and not whole)


def test_a_cut_log_says_so_until_a_window_leaves_its_end_out(file, tmp_path):
    text = gzip.decompress((RECORDINGS / "rmm/moe_train.csv.gz").read_bytes()).decode()
    path = file(text[: text.index("0x", 4096) + 4])
    assert "ends early" in allocrig("run", path).stdout
    for window, ends_early in (("10:", True), ("10", False)):
        allocrig("convert", path, "--events", window, "-o", tmp_path / "part.rig")
        assert row("info", tmp_path / "part.rig")["ends_early"] == ends_early


@pytest.mark.parametrize(
    ("allocator", "kept"),
    [
        ("/home/secret/plugin.so,key:1", None),
        ("secret", None),
        ("malloc,lib:/home/secret/libmine.so,prefix:secret_", "malloc"),
        (
            "torch,secret:1,max_split_size_mb:64,backend:secret",
            "torch,max_split_size_mb:64,unknown_option:1",
        ),
        (
            "torch,roundup_power2_divisions:[256:1,>:4]",
            "torch,roundup_power2_divisions:[256:1,>:4]",
        ),
        ("torch,roundup_power2_divisions:[secret]", "torch"),
    ],
)
def test_anonymizing_leaves_no_free_text_in_facts(file, tmp_path, allocator, kept):
    path = file(
        f'op,id,bytes,value\nset,allocator,,"{allocator}"\nset,device_type,,secret\n'
        "set,program,,secret\nalloc,secret,8\n"
    )
    public = tmp_path / "public.csv"
    allocrig("convert", path, "--anonymize", "-o", public)
    assert "secret" not in public.read_text()
    assert row("info", public)["recorded_allocator"] == kept
