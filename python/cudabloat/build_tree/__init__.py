"""A CMake build tree: what the configure step leaves for the build steps and for `cudabloat`.

The files lie in the tree's state folder, `CMakeFiles/CudaBloat`:

    build.txt                   the projects and their targets, as CMake describes them
    off                         marks a tree that was last configured with CUDABLOAT_MODE=off
    all.<config>.manifests      the build folder, and then the path of each manifest
    agenda.json                 what is left for the end of the build
    <target>.plan               what was decided for a target that is watched
    <target>.<config>.request   what only generator expressions know
    <target>.<config>.host      marks a target whose files show no device code
    <target>.<config>.outcome   the last verdicts, for the budgets that cover other targets too
    <target>.<config>.done      the inputs of the last check that let the build go on
"""
