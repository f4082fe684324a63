"""Opens what a user names, and gives every verb the same view of it: a `Library`.

`loader` reads or measures the inputs, and `api.load` is the public way to it. A library has a table
of all its bytes, which `table` defines and queries. `match` pairs the kernels of two libraries,
and `locating` finds a copy of a function that has line info.
"""
