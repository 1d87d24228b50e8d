"""Small PyTorch snapshots for tests: made by hand, or cut from the recordings."""

import copy
import gzip
import pickle

from rig import MIB, snapshot

BASE = 0x7F00_0000_0000


def load(program):
    return pickle.loads(gzip.decompress(snapshot(program).read_bytes()))


def save(folder, data, name="snapshot.pickle", protocol=4):
    path = folder / name
    path.write_bytes(data if isinstance(data, bytes) else pickle.dumps(data, protocol))
    return path


def entry(action, offset, size, **fields):
    return {"action": action, "addr": BASE + offset, "size": size, "stream": 0, **fields}


def freed(offset, size, **fields):
    return [entry(a, offset, size, **fields) for a in ("free_requested", "free_completed")]


def segment(offset, *blocks, **fields):
    """Each block is a size; a negative one is free."""
    address = BASE + offset
    listed = []
    for size in blocks:
        state = "active_allocated" if size > 0 else "inactive"
        listed.append(
            {"address": address, "size": abs(size), "requested_size": abs(size), "state": state}
        )
        address += abs(size)
    return {
        "device": 0,
        "address": BASE + offset,
        "total_size": address - BASE - offset,
        "stream": 0,
        "segment_type": "large",
        "blocks": listed,
        **fields,
    }


def tiny():
    """One 20 MiB segment: 4 MiB is allocated and kept, and 6 MiB allocated and freed."""
    frames = [{"filename": "train.py", "line": 7, "name": "step"}]
    history = [
        entry("segment_alloc", 0, 20 * MIB),
        entry("alloc", 0, 4 * MIB, frames=frames),
        entry("alloc", 4 * MIB, 6 * MIB, frames=frames),
        *freed(4 * MIB, 6 * MIB),
    ]
    return {"segments": [segment(0, 4 * MIB, -16 * MIB)], "device_traces": [history]}


def started_late(recording, share):
    """Drops the first part of the history, as a full ring buffer does."""
    history = recording["device_traces"][0]
    return {**recording, "device_traces": [history[int(share * len(history)) :]]}


def on_device(recording, device):
    segments = copy.deepcopy(recording["segments"])
    for each in segments:
        each["device"] = device
    return segments, recording["device_traces"][0]
