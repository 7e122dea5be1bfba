"""The one reader of delimited text, which graphs and tables share.

text       cuts a file into blocks of whole lines
dialect    splits lines into cells, and detects the separator
layout     finds the titles, the header and the first row of values in the first lines
rows       parses each block into columns, with `integers` or with Arrow
numbers    recognises and parses numbers with decimal commas or grouped digits
"""
