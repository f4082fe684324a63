"""Budgets, and the one gate that judges them.

what is asked     `keys`, `record`, `conditions`: one budget, from the table that declares it
                  `config`, `declared`: those of a TOML file, and those of CMake code
                  `policy`: all that one target must meet
                  `choosing`: the targets and the configuration that the user means
the judging       `selection`, `evidence`: what a budget selects, and whether that is anything
                  `callees`: the functions that a selection calls
                  `limits`, `growth`, `gpus`: the verdict on each kind of bound
                  `baseline`, `accepting`: what growth is measured from, and how that is renewed
                  `audit`: what a budget has found in none of its targets
the one call      `gate`, which returns the records of `result`
"""
