"""An emulated AMD card, under the real CuPy. docs/emulator.md describes it."""
