"""Does the Python side of the CMake module. It is not public.

    When               Command                           What it does
    when configuring   python -m cudabloat.hook probe    checks that a step can run
    when configuring   python -m cudabloat.hook plan     plans the targets' steps, in `configure`
    after a link       python -S step/__main__.py        measures and judges a target
    after all links    the same, with --audit            reports the budgets that judged nothing
    on request         python -m cudabloat.hook accept   writes the baselines

`configure` and `step` are two programs, and neither imports the other. They talk only through files
in the state folder, in which all of these run, and which `cudabloat.build_tree` describes.
"""
