"""How fast a card is at best. The figures are the makers', for dense work at the boost clock."""

from __future__ import annotations

from typing import NamedTuple

from tiletriton.base.elements import F32, F64, TF32, Number
from tiletriton.base.targets import Target


class Card(NamedTuple):
    name: str
    multiprocessors: int
    gigahertz: float
    gigabytes_per_second: float
    #: Floating-point operations of one multiprocessor in a cycle: in the matrix units for a 16-bit
    #: type, and in the vector units for f32 and for f64.
    matrix_flops: int
    f32_flops: int
    f64_flops: int
    #: What one multiprocessor holds.
    threads: int
    blocks: int = 32

    @property
    def bandwidth(self) -> float:
        """In bytes a second."""
        return self.gigabytes_per_second * 1e9

    def rate(self, flops: float) -> float:
        """From one multiprocessor's work in a cycle to the card's in a second."""
        return flops * self.multiprocessors * self.gigahertz * 1e9

    def dot_rate(self, number: Number, target: Target) -> float:
        """Operations a second in dots of this type."""
        if number == F64:
            return self.rate(self.f64_flops * (2 if self.f64_flops >= 64 else 1))
        is_vector = number == F32 or (number == TF32 and not target.tf32)
        if is_vector or target.matrix_instruction == "fma":
            return self.rate(self.f32_flops)
        is_doubled = number.bits <= 8 and (target.fp8 or not number.is_float)
        return self.rate(self.matrix_flops * (0.5 if number == TF32 else 2 if is_doubled else 1))


#: For each target, the card that stands for it where there is none to ask.
CARDS = {
    "sm_75": Card("T4", 40, 1.59, 320, 1024, 128, 4, 1024, 16),
    "sm_80": Card("A100 SXM 80GB", 108, 1.41, 2039, 2048, 128, 64, 2048),
    "sm_86": Card("A10", 72, 1.695, 600, 1024, 256, 4, 1536, 16),
    "sm_87": Card("Jetson AGX Orin", 16, 1.3, 205, 2048, 256, 4, 1536, 16),
    "sm_89": Card("L40S", 142, 2.52, 864, 1024, 256, 4, 1536, 24),
    "sm_90": Card("H100 SXM", 132, 1.83, 3350, 4096, 256, 128, 2048),
    "sm_100": Card("B200", 148, 1.86, 8000, 8192, 256, 128, 2048),
    "sm_103": Card("B300", 148, 1.86, 8000, 8192, 256, 4, 2048),
    "sm_110": Card("Jetson AGX Thor", 20, 1.57, 273, 8192, 256, 4, 1536, 24),
    "sm_120": Card("RTX 5090", 170, 2.41, 1792, 512, 256, 4, 1536, 24),
    "sm_121": Card("GB10", 48, 2.4, 273, 1024, 256, 4, 1536, 24),
    "gfx908": Card("MI100", 120, 1.502, 1229, 1024, 128, 64, 2560, 40),
    "gfx90a": Card("MI210", 104, 1.7, 1638, 1024, 128, 128, 2048),
    "gfx942": Card("MI300X", 304, 2.1, 5300, 2048, 256, 128, 2048),
    "gfx950": Card("MI355X", 256, 2.4, 8000, 4096, 256, 128, 2048),
    "gfx1100": Card("RX 7900 XTX", 48, 2.5, 960, 1024, 512, 16, 2048),
    "gfx1101": Card("RX 7800 XT", 30, 2.43, 624, 1024, 512, 16, 2048),
    "gfx1102": Card("RX 7600", 16, 2.65, 288, 1024, 512, 16, 2048),
    "gfx1103": Card("Radeon 780M", 6, 2.7, 90, 1024, 512, 16, 2048),
    "gfx1150": Card("Radeon 890M", 8, 2.9, 120, 1024, 512, 16, 2048),
    "gfx1151": Card("Radeon 8060S", 20, 2.9, 256, 1024, 512, 16, 2048),
    "gfx1200": Card("RX 9060 XT", 16, 3.13, 320, 2048, 512, 16, 2048),
    "gfx1201": Card("RX 9070 XT", 32, 2.97, 640, 2048, 512, 16, 2048),
}


class Occupancy(NamedTuple):
    #: In one multiprocessor at a time.
    blocks: int
    #: Of the threads that it holds.
    share: float
    #: "registers", "shared memory", "threads" or "blocks".
    limit: str


def occupancy(target: Target, threads: int, registers: int, shared_memory: int) -> Occupancy:
    """For blocks that take these resources."""
    card, reserved = CARDS[target.name], 1024 if (target.capability or 0) >= 80 else 0
    fitting = {
        "threads": card.threads // threads,
        "blocks": card.blocks,
        "registers": target.register_file // (threads * max(registers + -registers % 8, 8)),
        "shared memory": (target.shared_memory + reserved) // max(shared_memory + reserved, 1),
    }
    limit = min(fitting, key=fitting.__getitem__)
    blocks = max(fitting[limit], 1)
    return Occupancy(blocks, blocks * threads / card.threads, limit)
