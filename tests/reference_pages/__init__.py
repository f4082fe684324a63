"""Each module here makes pages of docs/reference from the code. `markdown` has what they share."""
