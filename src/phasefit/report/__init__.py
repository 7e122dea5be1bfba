"""Figures and pages, made from Parquet alone."""
