"""Facts about a Tile IR function, one kind a file. Nothing here changes the function."""
