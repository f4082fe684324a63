"""Accepted figures, which `growth` is measured from.

`reading`    what a bound measures in one build, by architecture and by source
`reference`  what it is compared with: the right baseline, or another build
`folder`     the files of a baseline, and `booking` how an accept changes them
`format_1`   the files of release 0.1
`changes`    what an accept has changed
"""
