"""Data sets: opening and reading files, downloads, generators, and data that packages ship."""
