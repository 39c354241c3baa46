"""The stand-in for NVIDIA's `tileiras`, which every Tile IR front end calls."""
