"""Schedules as data: the patterns, their text form, and the trees that choose among them."""
