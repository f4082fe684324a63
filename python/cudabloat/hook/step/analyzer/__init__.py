"""Does the work of a build step that has met new device code, or new budgets."""
