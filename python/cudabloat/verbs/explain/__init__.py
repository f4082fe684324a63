"""`cudabloat explain` tells which source lines a kernel's bytes and spills come from.

`api` takes three steps. `choosing` picks the kernels, `library.locating` finds a copy of each with
line info, and `describing` adds that copy up by line and by inlined call. On the way, `source_text`
reads the lines, and `register_cap` names what forced the spills.

For `--loops`, `loops` describes each loop, and pairs it with its old self.
For `--against`, `growth` pairs the lines of two builds. For `--profile`, `activity` adds up what
ncu counted, and `profiled` ranks the kernels and lines by that. `quick_lines` takes the same three
steps without compiling anything, for a failed budget and for the HTML page.
"""
