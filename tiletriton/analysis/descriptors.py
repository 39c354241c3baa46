"""Which view accesses go through TMA descriptors, and why the others don't."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from tiletriton.abi.kernel import Descriptor, Term
from tiletriton.analysis.contiguity import Contiguity
from tiletriton.analysis.divisibility import Divisibility
from tiletriton.analysis.feeds import Feeds
from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.memory_order import MemoryOrder
from tiletriton.analysis.ranges import Ranges
from tiletriton.analysis.views import Size, tensor_of, unwrap
from tiletriton.base.elements import F32, I1, TF32
from tiletriton.base.targets import Target
from tiletriton.ir.core import Op, Value
from tiletriton.ir.hints import hints_for
from tiletriton.ir.traits import Trait

ALIGNMENT = 16
MAX_RANK = 5
#: Tensor maps are kernel parameters, of which there is room for 4 KiB.
MAX_DESCRIPTORS = 16
#: A stored tile is staged in shared memory, beside the pipeline's buffers.
MAX_STORE_BYTES = 64 << 10


@dataclass(frozen=True)
class Route:
    """An access through a descriptor, whose dimension `d` is the tile's `axes[d]`."""

    descriptor: Descriptor
    axes: tuple[int, ...]


@dataclass
class Routing:
    routes: dict[Op, Route] = field(default_factory=dict)
    #: For the other view accesses, the reason.
    refusals: dict[Op, str] = field(default_factory=dict)
    #: Conversions to tf32 that a descriptor performs during its load.
    absorbed: set[Op] = field(default_factory=set)


def route_accesses(
    analyses: Analyses,
    target: Target,
    *,
    loads: bool,
    stores: bool,
    also: Iterable[Op] = (),
    explicit: bool = False,
) -> Routing:
    """`loads` and `stores` say which of them the schedule wants to go through TMA. Only those that
    serve a dot do, and `also` these. An `explicit` schedule has counted its shared memory, and can
    have a store in a loop wait for itself."""
    wanted, roundings = _candidates(analyses)
    wanted.update(also)
    routing = Routing()
    for op in filter(_is_view_transfer, analyses.function.body.walk()):
        outcome: Route | str
        if not target.tma:
            outcome = f"{target.name} has none"
        elif not hints_for(op.attributes["hints"], target.name).get("allow_tma", True):
            outcome = "allow_tma is false"
        elif op not in wanted:
            outcome = "it serves no mma, and pointers stream as fast"
        elif not (loads if op.is_load else stores):
            outcome = "the configuration turns it off"
        elif not op.is_weak or not _is_unordered(analyses, op, but_with_itself=explicit):
            outcome = "it is ordered with another access, and TMA runs apart from those"
        elif len({each.descriptor for each in routing.routes.values()}) >= MAX_DESCRIPTORS:
            outcome = f"the kernel has {MAX_DESCRIPTORS} descriptors already"
        elif op.is_store and op.payload.tile.size > MAX_STORE_BYTES and not explicit:
            outcome = "the tile would take too much shared memory"
        else:
            outcome = _route(analyses, op, op in roundings)
        if isinstance(outcome, str):
            routing.refusals[op] = outcome
            continue
        routing.routes[op] = outcome
        if outcome.descriptor.round_to_tf32:
            routing.absorbed.add(roundings[op])
    return routing


def _is_unordered(analyses: Analyses, access: Op, *, but_with_itself: bool) -> bool:
    order = analyses[MemoryOrder]
    if not but_with_itself or order.awaited_by(access) != (own := order.set_of(access)):
        return order.is_free(access)
    others = (op for op in analyses.function.body.walk() if op is not access)
    return not any(order.awaited_by(op) & own for op in others)


def _is_view_transfer(op: Op) -> bool:
    return op.name in ("load_view_tko", "store_view_tko")


def _candidates(analyses: Analyses) -> tuple[set[Op], dict[Op, Op]]:
    """The accesses that gain from TMA, and the tf32 conversions that their loads could absorb."""
    readers, body = analyses[FlowGraph].users, analyses.function.body
    wanted, roundings = set(), {}
    for dot in body.find(Trait.DOT):
        for source, k_axis in zip(analyses[Feeds].of_dot(dot), (-1, -2), strict=True):
            if source is None:
                continue
            wanted.add(source.load)
            # Only a K-major operand can go from shared memory straight into the matrix unit.
            # The others pass through registers, and it is the conversion that sends them there.
            rounding = source.tf32_rounding
            if (
                rounding is not None
                and source.contiguous_axis == k_axis
                and source.load.result.number == F32
                and rounding.attributes["rounding"] == "nearest_even"
                and all(
                    len(readers[step.operand("source")]) == 1
                    for step in source.path[: source.path.index(rounding) + 1]
                )
            ):
                roundings[source.load] = rounding
    if wanted:
        wanted.update(op for op in body.walk() if op.is_store)
    return wanted, roundings


def _term(analyses: Analyses, size: Size) -> Term | None:
    """How the host can compute a size, if it is a constant or a parameter."""
    parameters = analyses[FlowGraph].parameters
    if isinstance(size, Value) and unwrap(size) in parameters:
        return Term(parameters[unwrap(size)])
    known = analyses[Ranges].constant(size)
    return None if known is None else Term(None, known)


def _route(analyses: Analyses, op: Op, round_to_tf32: bool) -> Route | str:
    view, tensor, divisor = op.address.view, tensor_of(op.address), analyses[Divisibility].of
    number, inner = view.tensor.element, analyses[Contiguity].contiguous_axis(op)
    is_store, small_arrays = op.is_store, analyses.function.small_arrays
    if view.kind != "partition_view":
        return "only partition views have one"
    if number == I1 or number.bits < 8:
        return f"it can't move {number}"
    if len(view.tile) > MAX_RANK or sum(size > 1 for size in view.tile) != 2:
        return f"the tile is not a matrix in an array of at most {MAX_RANK} dimensions"
    if inner is None:
        return "no dimension of the tile has stride 1"
    if view.tile[inner] * number.size < ALIGNMENT:
        return f"the tile's rows are under {ALIGNMENT} bytes"
    if not is_store and view.padding not in (None, "zero"):
        # The hardware's NaN fill is a special NaN that matrix units read as zero.
        return f"it can't pad with {view.padding}"

    # Unit axes go first, where Triton lets a load or store drop them.
    axes = sorted(range(len(view.tile)), key=lambda axis: (axis == inner, view.tile[axis] > 1))
    extents, strides = ([sizes[view.dim_map[axis]] for axis in axes] for sizes in tensor[1:])
    base = _term(analyses, tensor.pointer)
    shape, steps = (
        tuple(term for size in sizes if (term := _term(analyses, size)))
        for sizes in (extents, strides)
    )
    if base is None or base.position is None or len(shape) + len(steps) < 2 * len(axes):
        return "the array is computed in the kernel, so the host can't describe it"
    if any(analyses[Ranges].of(size).least < 1 for size in (*extents, *strides)):
        return "the array may be empty, or have a zero stride"
    if not small_arrays and any(not isinstance(n, int) and n.number.bits > 32 for n in extents):
        return "its coordinates may need 64 bits"
    if divisor(tensor.pointer) % ALIGNMENT:
        return f"the array's address is not a multiple of {ALIGNMENT} bytes"
    # The stride of a dimension of extent 1 is never used, so any legal one will do.
    unused = [extent == Term(None, 1) for extent in shape[:-1]]
    pitches = [stride for stride, skip in zip(strides, unused, strict=False) if not skip]
    if any(divisor(stride) * number.size % ALIGNMENT for stride in pitches):
        return f"a stride is not a multiple of {ALIGNMENT} bytes"
    if is_store and divisor(extents[-1]) * number.size % ALIGNMENT:
        return f"rows don't end on a multiple of {ALIGNMENT} bytes, and TMA would store past them"
    filler = Term(None, ALIGNMENT)
    descriptor = Descriptor(
        base=base.position,
        element=(F32 if number == TF32 else number).name,
        element_size=number.size,
        shape=shape,
        strides=tuple(filler if skip else n for n, skip in zip(steps, unused, strict=False)),
        block=tuple(view.tile[axis] for axis in axes),
        round_to_tf32=round_to_tf32,
    )
    return Route(descriptor, tuple(axes))
