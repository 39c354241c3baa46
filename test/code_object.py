"""Reads what an AMD code object says of its kernel, independently of the compiler that made it."""

import io

import msgpack
from elftools.elf.elffile import ELFFile

NT_AMDGPU_METADATA = 32


def metadata(image):
    """The note of the one kernel, with its keys' leading dots removed, and its `target`."""
    elf = ELFFile(io.BytesIO(image))
    assert (elf["e_machine"], elf["e_type"]) == ("EM_AMDGPU", "ET_DYN")
    [note] = [
        note
        for note in elf.get_section_by_name(".note").iter_notes()
        if (note["n_name"], note["n_type"]) == ("AMDGPU", NT_AMDGPU_METADATA)
    ]
    found = msgpack.unpackb(
        note["n_descdata"], object_hook=lambda each: {k.lstrip("."): v for k, v in each.items()}
    )
    [kernel] = found["amdhsa.kernels"]
    return kernel | {"target": "gfx" + found["amdhsa.target"].rpartition("-gfx")[2]}


def explicit_arguments(kernel):
    """The runtime fills in the others itself."""
    return [each for each in kernel["args"] if not each["value_kind"].startswith("hidden_")]
