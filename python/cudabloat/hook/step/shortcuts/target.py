"""Finishes the check of a target without the analyzer, where that would give the same result."""

import os

from cudabloat.build_tree import marks


def take_shortcut(name: str) -> bool:
    """Try to check `<target>.<config>`, and return whether that is done.

    Whatever goes wrong here is left to the analyzer, which meets it too and says what it is.
    """
    try:
        had_device_code = os.path.exists(f"{name}.outcome")
        if had_device_code and not os.path.exists(f"{name}.d"):
            return False
        if marks.are_current(marks.read_mark(f"{name}.done")):
            return True
        if not had_device_code:
            return _mark_if_host_only(name)
        from cudabloat.hook.step.shortcuts.relink import update_after_relink

        return update_after_relink(name)
    except OSError:
        return False


def _mark_if_host_only(name: str) -> bool:
    from cudabloat.build_tree.quick_scan import may_hold_device_code

    with open(f"{name}.request", encoding="utf-8", errors="surrogateescape") as file:
        lines = [line[:-1].partition("=") for line in file if line.endswith("\n")]
    request = {key: value for key, _, value in lines}
    # A request that is cut off lacks its last key.
    if not {"target", "files", "manifest", "binary_dir"} <= {*request}:
        return False
    # A manifest outlives the state folder, as after `cmake --fresh`, and must then be removed.
    if request.get("must_measure") != "OFF" or os.path.exists(request["manifest"]):
        return False
    files = list(filter(None, request["files"].split(";")))
    stamps = marks.stamps_of([f"{name}.request", f"{request['target']}.plan", *files])
    if any(map(may_hold_device_code, files)):
        return False
    with open(f"{name}.host", "wb"):
        os.utime(f"{name}.host")
    marks.write_mark(f"{name}.done", stamps)
    return True
