"""Runs the Gluon of an explicit schedule on the CPU, with real values, and checks its protocol.

Each role has a vector clock, and learns of the others only through the barriers that it waits on.
An access to shared memory must happen after every earlier one that it conflicts with, so an early
reuse shows whatever the order in which the roles run. Deadlock, a phase that is missed and the
order of stores do depend on that order, which is drawn anew for each block.
"""

import functools
import math
import random
import re
from dataclasses import dataclass, field, replace

import numpy as np

from tiletriton.executor.barriers import Watch
from tiletriton.executor.batch import Batch
from tiletriton.executor.syntax import Variable, parse
from tiletriton.executor.table import EFFECTFUL, PURE, dtype_of, stretched
from tiletriton.ttir.types import Type

_LAYOUT = re.compile(r"#ttg\.\w+<\{[^{}]*\}>")
_CONTENTS = re.compile(r"<((?:\d+x)+)(\w+)")


class ProtocolError(Exception):
    pass


def _without_layouts(text):
    while _LAYOUT.search(text):
        text = _LAYOUT.sub("#layout", text)
    return text.replace(", #layout", "")


def _contents(variable):
    sizes, element = _CONTENTS.search(variable.type.element).groups()
    return Type(element, tuple(map(int, sizes.split("x")[:-1])))


def _tile_in(view):
    return Variable(0, _contents(view))


def _sees(clock, stamps):
    return all(clock.get(who, 0) >= time for who, time in stamps.items())


def _learn(clock, other):
    clock.update({who: max(time, clock.get(who, 0)) for who, time in other.items()})


@dataclass(eq=False)
class Cell:
    """One slot or buffer, or one barrier."""

    #: When it was last written and read, and the asynchronous or unfenced reads that still go on.
    written: dict = None
    read: dict = field(default_factory=dict)
    readers: int = 0
    #: Threads wrote it, and not TMA.
    needs_fence: bool = False
    count: int = 0
    arrivals: int = 0
    bytes_due: int = 0
    phase: int = 0
    gathered: dict = field(default_factory=dict)
    published: dict = field(default_factory=dict)

    def arrive(self, clock, arrivals=1, size=0):
        _learn(self.gathered, clock)
        self.arrivals += arrivals
        self.bytes_due += size
        if self.arrivals > self.count:
            raise ProtocolError("a barrier gets more arrivals than it counts")
        if self.arrivals == self.count and not self.bytes_due:
            self.arrivals, self.phase, self.published = 0, self.phase + 1, dict(self.gathered)


@dataclass
class View:
    data: np.ndarray
    cell: Cell = field(default_factory=Cell)
    #: The same buffer in each block of the cluster.
    peers: list = None
    items: dict = field(default_factory=dict)

    def item(self, index):
        if index not in self.items:
            peers = [View(each.data[index]) for each in self.peers]
            for each, peer in zip(self.peers, peers, strict=True):
                each.items[index], peer.peers = peer, peers
        return self.items[index]


@dataclass(eq=False)
class Product:
    """What a dot gives. Only a wait makes a tile of it."""

    value: np.ndarray
    cells: list


class Cluster:
    def __init__(self, size, launch, number):
        self.size, self.launch, self.number = size, launch, number
        #: The roles' generators, and the copies that have yet to arrive on their barriers.
        self.running, self.copies, self.buffers = {}, [], {}


class Role:
    def __init__(self, cluster, rank, name, threads, values):
        self.cluster, self.rank, self.threads, self.values = cluster, rank, threads, values
        self.name, self.clock, self.fenced, self.copies = (
            (rank, name),
            {(rank, name): 1},
            {},
            cluster.copies,
        )
        self.batch = Batch(cluster.launch, np.array([cluster.number]), Watch(1), np.arange(1))
        self.dots, self.loaded, self.stores, self.unwritten, self.cp_async = [], [], [], [], {}

    def run(self, region, arguments=()):
        """Yields True after a step that others may see, and False while it can't go on."""
        values = self.values
        values.update(zip((x.slot for x in region.arguments), arguments, strict=True))
        for node in region.nodes[:-1]:
            operands = [values[x.slot] for x in node.operands]
            own = getattr(self, "_" + node.name.partition(".")[2], None)
            if own is None and any(isinstance(x, Product | View) for x in operands):
                raise ProtocolError(
                    f"{node.name} reads a dot that is under way, at {node.location}"
                )
            if own is not None:
                results = own(node, *operands)
                if hasattr(results, "send"):
                    results = yield from results
            else:
                results = self._execute(node, *operands)
            values.update(zip((x.slot for x in node.results), results or (), strict=False))
        return [values[x.slot] for x in region.nodes[-1].operands]

    def _execute(self, node, *operands):
        """The executor's own op, in a batch of one block."""
        operands = [x if hasattr(x, "box") else np.asarray(x)[None] for x in operands]
        if node.name in EFFECTFUL:
            result = EFFECTFUL[node.name](node)(self.batch, *operands)
        else:
            result = PURE[node.name](node)(*operands)
        results = result if isinstance(result, tuple) else [result]
        return [stretched(y, x.type.shape)[0] for x, y in zip(node.results, results, strict=False)]

    def finish(self):
        if self.dots or self.stores:
            raise ProtocolError("a role ends while a dot or a store reads shared memory")

    # Control

    def _if(self, node, condition):
        return self.run(node.regions[0 if condition else 1])

    def _for(self, node, lower, upper, step, *values):
        for index in range(lower, upper, step):
            values = yield from self.run(node.regions[0], (type(lower)(index), *values))
        return values

    def _while(self, node, *values):
        while True:
            go_on, *values = yield from self.run(node.regions[0], values)
            if not go_on:
                return values

    def _reduce(self, node, *tiles):
        """The pairs of one level of the tree make a batch for the body's ops."""
        [body], shape = node.regions, node.type.shape
        tiles = [np.moveaxis(each, node.integer("axis"), 0) for each in tiles]
        while len(tiles[0]) > 1:
            halves = [each[start::2].ravel() for start in (0, 1) for each in tiles]
            known = {x.slot: half for x, half in zip(body.arguments, halves, strict=True)}
            for inner in body.nodes:
                slots = [x.slot for x in inner.operands]
                operands = [known[x] if x in known else self.values[x][None] for x in slots]
                if inner.results:
                    known[inner.results[0].slot] = PURE[inner.name](inner)(*operands)
            tiles = [each.reshape(len(tiles[0]) // 2, *shape) for each in operands]
        return [each[0] for each in tiles]

    def _warp_specialize(self, node):
        [holder] = node.regions[1].nodes
        captures = [self.values[x.slot] for x in holder.operands]
        regions = [(node.regions[0], ()), *((region, captures) for region in holder.regions)]
        for number, warps in enumerate([4, *node.integers("partitionNumWarps")]):
            role = Role(self.cluster, self.rank, number, 32 * warps, dict(self.values))
            self.cluster.running[role] = role.run(*regions[number])

    def _cluster_barrier(self, node):
        pass

    def _store(self, node, *operands):
        if any(isinstance(x, Product) for x in operands):
            raise ProtocolError("a dot that is under way is stored")
        if not self.rank:
            self._execute(node, *operands)

    def _elementwise_inline_asm(self, node, *operands):
        if node.string("asm_string") == "mov.b32 $0, $1;":
            return operands
        if "{$1, $2}" not in node.string("asm_string"):
            return self._execute(node, *operands)
        return [np.stack(operands, -1).view(np.int32)[..., 0]]

    def _convert_layout(self, node, value):
        return [value]

    # Shared memory

    def _local_alloc(self, node):
        kind = _contents(node.results[0])
        peers = [View(np.zeros(kind.shape, dtype_of(kind))) for _ in range(self.cluster.size)]
        for each in peers:
            each.peers = peers
        return [self.cluster.buffers.setdefault(node.results[0], peers)[self.rank]]

    def _local_dealloc(self, node, view):
        pass

    def _memdesc_index(self, node, view, index):
        return [view.item(int(index)) if 0 <= index < len(view.data) else None]

    def _memdesc_trans(self, node, view):
        return [replace(view, data=view.data.T)]

    def _memdesc_subslice(self, node, view):
        pairs = zip(node.integers("offsets"), _contents(node.results[0]).shape, strict=True)
        return [replace(view, data=view.data[tuple(slice(at, at + n) for at, n in pairs)])]

    def _read(self, view, *, by_threads=False):
        cell = view.cell
        if cell.written is None or not _sees(self.clock, cell.written):
            raise ProtocolError("a tile is read before it is known to be in shared memory")
        if cell.needs_fence and not by_threads and not _sees(self.fenced, cell.written):
            raise ProtocolError("no fence lies between the threads' write and an asynchronous read")
        cell.readers += 1
        return view.data.copy()

    def _end_reads(self, cells):
        self.clock[self.name] += 1
        for cell in cells:
            cell.readers -= 1
            cell.read[self.name] = self.clock[self.name]

    def _write(self, view, value, *, by_threads):
        cell = view.cell
        if cell.readers or not _sees(self.clock, cell.read):
            raise ProtocolError("shared memory is overwritten while it may still be read")
        if not _sees(self.clock, cell.written or {}):
            raise ProtocolError("shared memory is overwritten while it may still be written")
        view.data[...] = value.reshape(view.data.shape)
        cell.written, cell.needs_fence = {object(): 1}, by_threads
        return cell.written

    def _local_load(self, node, view):
        value = self._read(view, by_threads=True)
        self.loaded.append(view.cell)
        return [value]

    def _local_store(self, node, value, view):
        if isinstance(value, Product):
            raise ProtocolError("a dot that is under way is stored")
        _learn(self.clock, self._write(view, value, by_threads=True))

    def _fence_async_shared(self, node):
        self._end_reads(self.loaded)
        self.loaded, self.fenced = [], dict(self.clock)

    # Barriers

    def _home(self, barrier):
        """Where a cluster has just one barrier, it is the first block's."""
        return barrier.peers[self.rank % len(barrier.data)]

    def _init_barrier(self, node, barrier):
        blocks = self.cluster.size // len(barrier.data)
        barrier.cell.count = node.integer("count") * blocks

    def _wait_barrier(self, node, barrier, parity, _):
        if self._home(barrier) is not barrier:
            return
        while barrier.cell.phase % 2 == parity:
            yield False
        _learn(self.clock, barrier.cell.published)
        yield True

    def _arrive_barrier(self, node, barrier, condition):
        if condition:
            self._home(barrier).cell.arrive(self.clock, node.integer("count"))
        yield True

    def _barrier_expect(self, node, barrier, _):
        barrier.cell.arrive(self.clock, size=node.integer("size"))

    # Copies

    def _async_tma_copy_global_to_local(self, node, tensor, *rest):
        *coordinates, barrier, view, _ = rest
        load = replace(node, name="tt.descriptor_load", results=[_tile_in(node.operands[-2])])
        [tile] = self._execute(load, tensor, *coordinates)
        targets, size = [(view, barrier)], tile.nbytes // self.cluster.size
        if "multicast" in node.attributes:
            targets = zip(view.peers, barrier.peers, strict=True) if not self.rank else ()
            size = tile.nbytes
        for slot, full in targets:
            stamp = self._write(slot, tile, by_threads=False)
            self.copies.append(functools.partial(full.cell.arrive, stamp, 0, -size))

    def _async_copy_global_to_local(self, node, pointers, view, *mask):
        load = replace(node, name="tt.load", results=[_tile_in(node.operands[1])])
        [tile] = self._execute(load, pointers, *mask)
        self.cp_async = self.cp_async | self._write(view, tile, by_threads=True)
        return [None]

    def _async_copy_mbarrier_arrive(self, node, barrier):
        stamp, self.cp_async = self.cp_async | self.clock, {}
        self.copies.append(lambda: barrier.cell.arrive(stamp, self.threads))

    def _async_tma_copy_local_to_global(self, node, tensor, *rest):
        *coordinates, view = rest
        self.stores.append(view.cell)
        formals = [node.operands[0], _tile_in(node.operands[-1])]
        store = replace(node, name="tt.descriptor_store", operands=formals)
        self.unwritten += [(store, tensor, self._read(view), *coordinates)] * (not self.rank)

    def _async_tma_store_wait(self, node):
        self._end_reads(self.stores)
        self.stores = []
        if "read_only" not in node.attributes:
            self.write_out()

    def write_out(self):
        """TMA keeps no order, so the latest store lands first."""
        while self.unwritten:
            self.batch.watch.barrier(self.batch.rows)
            self._execute(*self.unwritten.pop())

    # Dots

    def _warp_group_dot(self, node, lhs, rhs, acc, adds):
        if isinstance(lhs, Product) or not isinstance(rhs, View):
            raise ProtocolError("a dot can't read its operands")
        cells = [x.cell for x in (lhs, rhs) if isinstance(x, View)]
        left, right = (self._read(x) if isinstance(x, View) else x for x in (lhs, rhs))
        product = left.astype(np.float32) @ right.astype(np.float32)
        start = acc.value if isinstance(acc, Product) else acc
        self.dots.append(Product(start + product if adds else product, cells))
        return self.dots[-1:]

    def _warp_group_dot_wait(self, node, *values):
        while len(self.dots) > node.integer("pendings"):
            self._end_reads(self.dots.pop(0).cells)
        ended = [isinstance(x, Product) and not any(x is y for y in self.dots) for x in values]
        return [x.value if has_ended else x for x, has_ended in zip(values, ended, strict=True)]


class Simulator:
    """Stands in for the executor's interpreter. `order` seeds the choice of who runs next.

    Each block of a cluster computes whole tiles here, and only the first one stores them.
    """

    def __init__(self, gluon, order):
        self.function, self.random = parse(_without_layouts(gluon)), random.Random(order)
        self.ctas = int(re.search(r"num-ctas.? = (\d+)", gluon)[1])

    def launch(self, launch, arguments):
        formals = self.function.body.arguments
        arguments = [
            replace(value, box=_contents(formal).shape) if hasattr(value, "box") else value[0]
            for value, formal in zip(arguments, formals, strict=True)
        ]
        with np.errstate(all="ignore"):
            for number in range(math.prod(launch.grid)):
                cluster = Cluster(self.ctas, launch, number)
                for rank in range(self.ctas):
                    list(Role(cluster, rank, "setup", 0, {}).run(self.function.body, arguments))
                self._run(cluster)

    def _run(self, cluster):
        running, copies, roles = cluster.running, cluster.copies, list(cluster.running)
        # Each has its own pace, so that in some blocks one is as far ahead as it can get.
        pace = {each: 1000 ** self.random.randrange(3) for each in (*roles, None)}
        stalled = set()
        while running:
            ready = [each for each in running if each not in stalled] + [None] * bool(copies)
            if not ready:
                raise ProtocolError(f"the roles {[x.name for x in running]} wait for ever")
            [role] = self.random.choices(ready, [pace[each] for each in ready])
            if role is None:
                copies.pop(self.random.randrange(len(copies)))()
            elif (has_moved := next(running[role], None)) is None:
                role.finish()
                del running[role]
            elif not has_moved:
                stalled.add(role)
                continue
            stalled.clear()
        if copies:
            raise ProtocolError("the block ends while a copy writes its shared memory")
        for role in self.random.sample(roles, len(roles)):
            role.write_out()
