"""The Python side of the CMake module, run as `python -m cudabloat.hook VERB`. It is not public.

All verbs run in the module's state folder, and their files lie there:

    build.txt                   the projects and their targets, from CMake to `plan`
    all.<config>.manifests      the build folder and each manifest, from CMake to the command line
    <target>.plan               what `plan` decided, with the target's budgets from TOML
    <target>.<config>.request   what only generator expressions know, from CMake to `check`
    <target>.<config>.done      the inputs of the last check that let the build go on
"""
