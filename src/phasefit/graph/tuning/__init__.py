"""The autotuner: sweep candidates, train trees on the record, and look the trees up for a run.

Every run imports `models`, so this file imports nothing. See docs/autotuner.md.
"""
