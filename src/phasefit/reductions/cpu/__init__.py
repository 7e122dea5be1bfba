"""The CPU back end of reductions: threads across stretches of rows, vector lanes across rows.

`plan` decides, `control` writes LLVM IR with the help of the modules below it, `native` compiles
that, and `kernel` runs it.
"""
