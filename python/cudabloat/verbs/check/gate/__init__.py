"""The gate gives verdicts on a table by its budgets. It reads and writes no file.

`judge`           all the verdicts on one target. Start here
`preconditions`   why a whole budget is skipped, or cannot be judged
`limits`          the bounds `max`, `min`, `require`, `forbid` and `lint`
`growth`          the bound `growth`
`gpus`            the bound `gpus`
`evidence`        how much a bound has judged, since one that has judged nothing is not met
`contributors`    the largest items behind a failure
`host_growth`     the host symbols behind a failure of `growth`
`host_bounds`     how far the host bytes may change before a verdict does
`outcome`         the verdicts on one target, as the audit takes them
`audit`           the mistakes that show only across several targets
"""
