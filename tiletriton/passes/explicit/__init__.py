"""From one function to the roles of an explicit schedule, each a function with its own warps."""
