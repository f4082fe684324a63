"""Wheels, packages and compressed files. `opener` walks them, and the rest serve it."""
