"""The Python side of the CMake module, run as `python -m cudabloat.hook VERB`. It is not public.

    probe     when configuring: is this package usable, and which metrics does it know?
    plan      when configuring: which targets are watched, and which steps do they need?
    check     after a link: measure any device code, run the gate, and write the manifest
    audit     after the last link: what has a budget found in none of its targets?
    accept    on request: write the baselines

All run in the state folder, whose files `cudabloat.build_tree` describes.
"""
