"""Reads budgets, and applies one to a table. The verdicts are given in `gate/`.

`policy`       which budgets a target must meet, and in which mode
`config`       the budgets and settings of a TOML file
`cmake`        the budgets that CMake code declares
`budget`       one budget, and the keys that declare it
`keys`         what a key is, for the parser, the JSON schema and the manual
`values`       the values that the keys of a budget take
`conditions`   the key `when`
`toml`         reading a TOML file, and finding the line of a key
`selection`    the rows that a budget selects, and their figures
`callees`      the functions that those rows call
"""
