"""Questions that take more than one query. Their answers are records, which `render` shows."""
