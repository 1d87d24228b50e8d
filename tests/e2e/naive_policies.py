"""Slow, literal versions of the policies that no recording covers. Each is a second opinion.

`allocate` returns an address or raises MemoryError. `free` takes that address.
"""

from dataclasses import dataclass, field
from itertools import count

from rig import GIB, MIB


def round_up(size, step):
    return -(-size // step) * step


def add_gap(gaps, address, size, walls=()):
    """Adds to a dict of address: size, merging except across a wall."""
    if address + size in gaps and address + size not in walls:
        size += gaps.pop(address + size)
    below = [start for start in gaps if start + gaps[start] == address and address not in walls]
    if below:
        gaps[below[0]] += size
    else:
        gaps[address] = size


def take_gap(gaps, address, size):
    rest = gaps.pop(address) - size
    if rest:
        gaps[address + size] = rest
    return address


def first_fit(gaps, size):
    return min((address for address in gaps if gaps[address] >= size), default=None)


def best_fit(gaps, size):
    return min(((gaps[a], a) for a in gaps if gaps[a] >= size), default=(0, None))[1]


class Device:
    """Hands out rising addresses, with no room between regions."""

    def __init__(self):
        self.top = 1 << 47
        self.reserved = self.peak = 0
        self.sizes = {}

    def acquire(self, size):
        address = self.top
        self.top += round_up(size, 512)
        self.reserved += size
        self.peak = max(self.peak, self.reserved)
        return address


class RmmPool(Device):
    def __init__(self, streams):
        super().__init__()
        self.lists = [{} for _ in range(streams)]
        self.pieces = set()

    def allocate(self, size, stream):
        size = round_up(size, 256)
        own = self.lists[stream]
        others = [gaps for gaps in self.lists if gaps is not own]
        donor = next((gaps for gaps in [own, *others] if best_fit(gaps, size)), own)
        while not best_fit(donor, size) and others:
            other = others.pop(0)
            while other:
                add_gap(own, *other.popitem(), self.pieces)
        if not best_fit(donor, size):
            piece = max(size, self.reserved)
            self.pieces.add(address := self.acquire(piece))
            own[address] = piece
        address = take_gap(donor, best_fit(donor, size), size)
        self.sizes[address] = size
        return address

    def free(self, address, stream):
        add_gap(self.lists[stream], address, self.sizes.pop(address), self.pieces)


@dataclass
class Superblock:
    address: int
    size: int
    owner: int | None  # A stream, or None for the global arena.
    gaps: dict

    def is_spare(self):
        return self.owner is None and self.gaps.get(self.address) == self.size


class RmmArena(Device):
    def __init__(self, size):
        super().__init__()
        address = self.acquire(size)
        self.superblocks = [Superblock(address, size, None, {address: size})]

    def find(self, owner, size):
        fits = (s for s in self.superblocks if s.owner == owner and first_fit(s.gaps, size))
        return next(fits, None)

    def pick(self, size, stream):
        if size <= MIB and (local := self.find(stream, size)):
            return local
        block = self.find(None, size)
        wanted = max(size, MIB)
        if block and block.is_spare() and block.size >= wanted + MIB:
            start, rest = block.address + wanted, block.size - wanted
            place = self.superblocks.index(block) + 1
            self.superblocks.insert(place, Superblock(start, rest, None, {start: rest}))
            block.size = block.gaps[block.address] = wanted
        if block and size <= MIB:
            block.owner = stream
        return block

    def merge_spares(self):
        for place in reversed(range(1, len(self.superblocks))):
            lower, upper = self.superblocks[place - 1 : place + 1]
            if lower.is_spare() and upper.is_spare():
                lower.size = lower.gaps[lower.address] = lower.size + upper.size
                del self.superblocks[place]

    def allocate(self, size, stream):
        size = round_up(size, 256)
        if not (block := self.pick(size, stream)):
            for each in self.superblocks:
                each.owner = None
            self.merge_spares()
            if not (block := self.pick(size, stream)):
                raise MemoryError
        address = take_gap(block.gaps, first_fit(block.gaps, size), size)
        self.sizes[address] = size
        return address

    def free(self, address, _stream):
        block = next(s for s in self.superblocks if 0 <= address - s.address < s.size)
        add_gap(block.gaps, address, self.sizes.pop(address))
        self.merge_spares()


@dataclass(eq=False)
class Heap:
    address: int
    size: int
    large: bool
    dedicated: bool
    gaps: dict = field(default_factory=dict)  # Classic only.
    blocks: list = field(default_factory=list)  # Placement only.

    def room(self):
        address = first_fit(self.gaps, max(self.gaps.values(), default=1))
        return (address and self.gaps[address] - (self.address - address) % (16 << 10)) or 0


@dataclass(eq=False)
class Block:
    heap: Heap
    address: int
    size: int
    serial: int = 0
    age: int = 0
    used: bool = False
    has_buffer: bool = False


class Mps(Device):
    def __init__(self, low, high):
        super().__init__()
        self.low, self.high = low, high
        self.heaps = []
        self.live = {}

    def shared_heap(self, size, pressure=False):
        limits = [(MIB + 1, 8 * MIB), (10 * MIB, 32 * MIB), (0 if pressure else 512 * MIB, GIB)]
        return next((heap for limit, heap in limits if size < limit), 0)

    def over_limit(self):
        return self.reserved + self.size > self.high

    def pool(self):
        return [heap for heap in self.heaps if heap.large == self.large]

    def add_heap(self):
        shared = self.shared_heap(self.size, self.pressure)
        size = shared or round_up(self.size, 2 * MIB)
        self.heaps.append(Heap(self.acquire(size), size, self.large, not shared))
        return self.heaps[-1]

    def release(self, heap):
        self.heaps.remove(heap)
        self.reserved -= heap.size

    def allocate(self, size, _stream):
        self.size = self.rounded(round_up(size, 256))
        self.large = self.size > MIB
        self.pressure = self.large and self.low - self.reserved < MIB
        if not (block := self.serve()):
            raise MemoryError
        self.live[block.address] = block
        return block.address


class MpsClassic(Mps):
    def __init__(self, low, high):
        super().__init__(low, high)
        self.cache = []
        self.serials = count()

    def rounded(self, size):
        return size

    def cached(self, at_least=0):
        own = (b for b in self.cache if b.heap.large == self.large and b.size >= at_least)
        return sorted(own, key=lambda block: (block.size, block.serial))

    def destroy(self, block, release):
        self.cache.remove(block)
        add_gap(block.heap.gaps, block.address, block.size)
        if release and block.heap.gaps.get(block.heap.address) == block.heap.size:
            self.release(block.heap)
        return block.size

    def heap_with_room(self):
        return min((h for h in self.pool() if h.room() >= self.size), key=Heap.room, default=None)

    def look_up(self):
        if self.over_limit():
            return None
        for block in self.cached():
            block.age += 1
        block = next(iter(self.cached(self.size)), None)
        if block and block.size <= self.size + 32 * MIB:
            self.cache.remove(block)
            block.age = 0
            return block
        if block and not self.heap_with_room():
            self.destroy(block, False)
            self.pressure = False
        return None

    def create(self):
        if self.over_limit():
            return None
        if not (heap := self.heap_with_room()):
            heap = self.add_heap()
            heap.gaps[heap.address] = heap.size
        address = take_gap(heap.gaps, first_fit(heap.gaps, self.size), self.size)
        return Block(heap, address, self.size, next(self.serials))

    def collect(self):
        goal = self.reserved - self.low
        while goal > 0 and (blocks := self.cached()):
            mean = sum(block.age for block in blocks) / len(blocks)
            for block in blocks:
                if goal > 0 and block.age >= mean:
                    goal -= self.destroy(block, block.heap.dedicated)

    def release_some(self):
        goal = self.size
        for block in self.cached(self.size)[:1] or reversed(self.cached()):
            if goal > 0:
                goal -= self.destroy(block, True)
        return goal <= 0

    def serve(self):
        if block := self.look_up():
            return block
        if self.pressure and sum(block.size for block in self.cached()) > self.size:
            self.collect()
        if block := self.create() or self.look_up() or (self.release_some() and self.create()):
            return block
        for block in list(self.cache):
            self.destroy(block, True)
        return self.create()

    def free(self, address, _stream):
        self.cache.append(self.live.pop(address))


class MpsPlacement(Mps):
    def rounded(self, size):
        bucket = round_up(size, max(1 << size.bit_length() >> 6, 16 << 10))
        return bucket if size > MIB and self.shared_heap(bucket) == self.shared_heap(size) else size

    def free_blocks(self):
        free = (block for heap in self.pool() for block in heap.blocks if not block.used)
        return sorted(free, key=lambda block: (block.size, block.address))

    def is_snug(self, block):
        return block.size - self.size < (MIB if self.large else 256)

    def cut(self, block):
        if not self.is_snug(block):
            rest = Block(block.heap, block.address + self.size, block.size - self.size)
            block.heap.blocks.insert(block.heap.blocks.index(block) + 1, rest)
            block.size = self.size
        block.used = block.has_buffer = True
        return block

    def merge_run(self):
        for heap in self.pool():
            run = []
            for block in heap.blocks:
                run = [] if block.used else [*run, block]
                if (size := sum(each.size for each in run)) >= self.size:
                    heap.blocks = [each for each in heap.blocks if each not in run[1:]]
                    run[0].size = size
                    return run[0]
        return None

    def look_up(self):
        if self.over_limit():
            return None
        fits = [block for block in self.free_blocks() if block.size >= self.size]
        ready = [block for block in fits if block.has_buffer and self.is_snug(block)]
        block = next(iter(ready + fits), None) or self.merge_run()
        return block and self.cut(block)

    def create(self):
        if self.over_limit():
            return None
        heap = self.add_heap()
        heap.blocks = [Block(heap, heap.address, heap.size)]
        return self.cut(heap.blocks[0])

    def release_idle(self, heaps, goal):
        before = self.reserved
        for heap in list(heaps):
            if before - self.reserved < goal and not any(block.used for block in heap.blocks):
                self.release(heap)
        return self.reserved < before

    def serve(self):
        if block := self.look_up():
            return block
        if self.pressure and sum(block.size for block in self.free_blocks()) > self.size:
            self.release_idle(self.pool(), self.reserved - self.low)
        if block := self.create() or (self.release_idle(self.pool(), self.size) and self.create()):
            return block
        self.release_idle(self.heaps, self.reserved)
        return self.look_up() or self.create()

    def free(self, address, _stream):
        self.live.pop(address).used = False
