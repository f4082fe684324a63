"""`cudabloat lint` runs the rules of `sass.lint` over a library, and reports what they find.

`api` selects the code, and `findings` lints it, for the gate and for `diff` too. `copies` gets
lines from a build folder, `folding` joins the findings of one cause, and `places` tells where their
files lie.
"""
