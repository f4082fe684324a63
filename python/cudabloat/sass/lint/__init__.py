"""This package has the rules of `cudabloat lint`, each of which finds one performance cliff.

`rules.py` lists them. A rule's detector takes a `Function` and yields each `Occurrence`, and
`library/table/occurrences.py` runs the detectors on the functions of a table.
"""
