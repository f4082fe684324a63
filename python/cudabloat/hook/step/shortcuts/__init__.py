"""Finishes a build step without the analyzer, where that is sure to give the same result."""
