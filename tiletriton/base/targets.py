"""What each chip can do, as data. The rest of the compiler asks a `Target`, never a name."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from tiletriton.base.chip_names import architecture
from tiletriton.base.errors import ArgumentError

KIB = 1024


@dataclass(frozen=True)
class Vendor:
    """What the chips of one maker share."""

    name: str
    #: Triton's name for the back end, and ours for the device runtime.
    runtime: str
    #: The stages that exist for this vendor alone.
    assembly_stages: tuple[str, ...]
    #: The symbols of the vendor's math library, for f32 and for f64.
    math_symbols: tuple[str, str]
    #: LLVM's names for Tile IR's block, device and system scopes.
    sync_scopes: tuple[str, str, str]
    #: Inline PTX gives each instruction its own rounding and flush-to-zero mode.
    inline_ptx: bool
    #: Triton turns accesses with 32-bit offsets into buffer instructions.
    buffer_ops: bool


NVIDIA = Vendor(
    name="nvidia",
    runtime="cuda",
    assembly_stages=("ptx", "sass"),
    math_symbols=("__nv_{}f", "__nv_{}"),
    sync_scopes=("block", "device", ""),
    inline_ptx=True,
    buffer_ops=False,
)
AMD = Vendor(
    name="amd",
    runtime="hip",
    assembly_stages=("amdgcn",),
    math_symbols=("__ocml_{}_f32", "__ocml_{}_f64"),
    sync_scopes=("workgroup", "agent", ""),
    inline_ptx=False,
    buffer_ops=True,
)


@dataclass(frozen=True, repr=False)
class Target:
    """A GPU architecture to compile for. Get one from `tiletriton.target`."""

    name: str
    vendor: Vendor = field(hash=False)
    #: Bytes of shared memory that one block may use.
    shared_memory: int
    warp_size: int = 32
    #: 32-bit registers in one multiprocessor, and the most that one thread may use.
    register_file: int = 65536
    thread_registers: int = 255
    #: The instruction that a dot becomes.
    matrix_instruction: str = "mma"
    #: One load from shared memory can feed two matrix instructions: the option `kpack`.
    packs_k: bool = False
    #: The matrix units take tf32.
    tf32: bool = False
    #: One instruction rounds f32 to tf32, ties to even.
    tf32_rounding: bool = False
    #: Conversions and matrix units take Tile IR's f8E4M3FN and f8E5M2.
    fp8: bool = False
    #: The matrix units take the FNUZ flavour, which has other biases and no negative zero.
    fnuz: bool = False
    #: They also apply the scales of `mmaf_scaled`.
    scaled_dots: bool = False
    #: Dies with an L2 cache each, to which blocks are dealt in turn.
    chiplets: int = 1
    #: The tensor memory accelerator copies tiles through descriptors.
    tma: bool = False
    #: Blocks can form clusters, and a kernel can start before its predecessor ends.
    clusters: bool = False
    dependent_launch: bool = False
    #: Columns of the tensor memory that holds accumulators.
    tensor_memory: int = 0
    #: The newest major version of CUDA whose assembler may make the code. It needs such a driver.
    cuda: int = 12
    #: Our runtime launches the code, so it may ask for buffers, tensor maps or another grid.
    hosted: bool = True

    def __repr__(self) -> str:
        return f"target({self.name!r})"

    @property
    def capability(self) -> int | None:
        """NVIDIA's compute capability, such as 90; None for other vendors."""
        return int(self.name[3:]) if self.name.startswith("sm_") else None

    def for_driver(self, cuda: int) -> Target:
        """This chip under a driver of that major version."""
        return self if self.cuda <= cuda else replace(self, cuda=cuda)

    def for_any_driver(self) -> Target:
        """For code that leaves this machine. Many a Hopper still runs under CUDA 12."""
        return self.for_driver(12) if self.matrix_instruction == "wgmma" else self

    def freestanding(self) -> Target:
        """For a cubin that any front end launches, as it would one of `tileiras`.

        Shared memory is then static, which `ptxas` limits to 48 KiB before Hopper.
        """
        room = self.shared_memory if self.tma else 48 * KIB
        return replace(self, hosted=False, shared_memory=room, cuda=13)

    def registers_for(self, threads: int) -> int:
        """The most registers that each of so many threads can have. They come in eights."""
        return min(self.register_file // threads // 8 * 8, self.thread_registers)


_AMPERE = Target("sm_80", NVIDIA, 163 * KIB, tf32=True)
_ADA = replace(_AMPERE, name="sm_89", shared_memory=99 * KIB, fp8=True)
_HOPPER = replace(
    _ADA,
    name="sm_90",
    shared_memory=227 * KIB,
    matrix_instruction="wgmma",
    tf32_rounding=True,
    tma=True,
    clusters=True,
    dependent_launch=True,
    cuda=13,
)
_BLACKWELL = replace(_HOPPER, name="sm_100", matrix_instruction="tcgen05", tensor_memory=512)
_BLACKWELL_RTX = replace(
    _ADA, name="sm_120", tf32_rounding=True, tma=True, dependent_launch=True, cuda=13
)
_CDNA = Target("gfx90a", AMD, 64 * KIB, 64, 131072, 512, "v_mfma", packs_k=True)
_RDNA = Target("gfx1100", AMD, 64 * KIB, 32, 98304, 256, "v_wmma")

TARGETS = {
    chip.name: chip
    for chip in (
        # Triton does not use Turing's tensor cores.
        Target("sm_75", NVIDIA, 64 * KIB, matrix_instruction="fma"),
        _AMPERE,
        replace(_AMPERE, name="sm_86", shared_memory=99 * KIB),
        replace(_AMPERE, name="sm_87"),
        _ADA,
        _HOPPER,
        _BLACKWELL,
        replace(_BLACKWELL, name="sm_103"),
        replace(_BLACKWELL, name="sm_110"),
        _BLACKWELL_RTX,
        replace(_BLACKWELL_RTX, name="sm_121"),
        replace(_CDNA, name="gfx908", register_file=65536, thread_registers=256),
        _CDNA,
        replace(_CDNA, name="gfx942", tf32=True, fnuz=True, chiplets=8),
        replace(
            _CDNA,
            name="gfx950",
            shared_memory=160 * KIB,
            packs_k=False,
            fp8=True,
            scaled_dots=True,
            chiplets=8,
        ),
        _RDNA,
        replace(_RDNA, name="gfx1101"),
        replace(_RDNA, name="gfx1102", register_file=65536),
        replace(_RDNA, name="gfx1103", register_file=65536),
        replace(_RDNA, name="gfx1150", register_file=65536),
        replace(_RDNA, name="gfx1151"),
        replace(_RDNA, name="gfx1200"),
        replace(_RDNA, name="gfx1201"),
    )
}
_DEFAULT_CHIPS = {"nvidia": "sm_90", "amd": "gfx942"}


def target(name: object, arch: object = None) -> Target:
    """Look up a target by vendor ("nvidia", "amd"), architecture ("sm_90", "gfx942"), compute
    capability ((9, 0)) or product ("H100", "AMD Instinct MI300X"), in any letter case.

    With a vendor, `arch` picks one of its chips; the default is sm_90 or gfx942.
    """
    if isinstance(name, Target) and arch is None:
        return name
    given = name.name if isinstance(name, Target) else architecture(name)
    chip = TARGETS.get(_DEFAULT_CHIPS.get(given, given) if arch is None else architecture(arch))
    if chip is None:
        known = ", ".join([*_DEFAULT_CHIPS, *TARGETS])
        raise ArgumentError(
            f"unknown target {name if arch is None else arch!r:.200}; the targets are {known}, "
            "and the products that have them, such as H100"
        )
    if arch is not None and given not in (chip.vendor.name, chip.name):
        raise ArgumentError(f"{chip.name} is not an architecture of {name!r}")
    return chip
