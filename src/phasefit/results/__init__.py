"""The schemas of the study's tables: one wing writes them, and the other draws them."""
