"""The CPU back end of reductions: threads across stretches of rows, vector lanes across rows.

`plan` decides, `source` writes LLVM IR by way of `rows` and `row`, `native` compiles that, and
`kernel` runs it.
"""
