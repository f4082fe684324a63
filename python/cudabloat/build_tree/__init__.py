"""Reads a CMake build tree: its targets, their files and commands, and whether they are current.

The configure step and the build steps keep their files in the tree's state folder,
`CMakeFiles/CudaBloat`. A target is "watched" if it has a build step, which measures it if it turns
out to have device code.

The configure step writes:

    build.txt                   the projects and their directories, as CMake describes them
    targets.txt                 the properties of their targets
    probe.json                  the metrics that the interpreter knows, and the files that it loaded
    off                         why no project of this tree is checked, if none is
    venv/                       the private environment, if no interpreter has the package
    ninja/                      the earlier Ninja files that targets were built with
    all.<config>.manifests      the build folder, and then the path of each manifest
    in_all.txt                  the watched targets that are in `all`
    audit_plan.json             what is left to check at the end of the build
    <target>.plan               what was decided for a watched target
    <target>.<config>.request   what only generator expressions know, such as the target's files

The build steps write:

    store/                      the images and objects that they have read, for one another
    warned                      a mark that the build has warned of a manifest that may ship
    <target>.<config>.host      a mark that the target's files show no device code
    <target>.<config>.outcome   the last verdicts, for the budgets that cover other targets too
    <target>.<config>.relink    what the script needs to follow a change of host code by itself
    <target>.<config>.outlines  the digest and the host sizes of each of its files
    <target>.<config>.placed    the paths of its manifests in folders that the user has named
    <target>.<config>.<n>.link  a symbolic link to a manifest whose path a depfile cannot spell
    <target>.<config>.done      the inputs of the last check that let the build go on
    <name>.<config>.audited     the inputs of the last final audit, and what it has printed
"""
