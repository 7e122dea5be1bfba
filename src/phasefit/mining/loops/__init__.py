"""Every pass that the estimators make over the data, as a plain sequential loop.

`@reduction` turns each into parallel code. Differences are always taken before they are squared,
so data far from the origin keeps its digits.
"""
