"""`cudabloat check` judges targets by their budgets. The build step uses the same code.

`api`               `check()`, `accept()` and `suggest()`
`request`           the inputs and the budgets that the options select
`per_target`        what the gate needs to know of one target, and the summary of it afterwards
`missing_targets`   the budgets whose targets are not among the inputs
`package_budgets`   the budgets for a wheel or another package, which no build can judge
`size_advice`       what to ask of `cudabloat advise` after a failed cap on a size
`against`           `--against`: growth from another build, and the commits that accept it
`unfilled_trailers` the commits whose trailer accepts nothing, as it has no reason
`accept`            `--accept`: writing the baselines
`suggest`           `--suggest`: budgets to start from
`result`, `view/`   what the verb returns, and how that is shown

`budgets/`          reading budgets, and applying one to a table
`baseline/`         the accepted figures that growth is measured from
`gate/`             the verdicts. It reads and writes no file
"""
