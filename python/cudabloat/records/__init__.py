"""Manifests that are kept by commit, in the project's own git repository.

git         the few questions that we ask git
packing     one record as files, cut so that commits share most of them
store       the side ref: reading it, adding to it, and merging another into it
remote      fetching and pushing that ref
revisions   from `rev:REF` to records
"""
