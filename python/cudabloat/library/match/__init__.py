"""Answers one question for every verb: which old kernel is this new one?

pairs              `match(old, new, criteria)`, the one join; its pairs have a status and a growth
same_code          the one definition of "the same code"
launch_attributes  the differences of launch bounds, clusters and caps on registers
renames            the criteria that find a kernel again under another name
functions          the criteria that pair the SASS functions of two builds
chosen_pair        the two kernels that `diff --pair` names
alignment          gives the old build the new one's names for its kernels, sources and members
sides              the selected rows of each build, and the rows that both have
changes            one query on two aligned builds, group by group
resources          the kernels that got worse since the last link, for the line in a build
settings           the differences of toolkit, configuration and compression
compiler_options   the differences of fast math, `-rdc` and LTO
"""
