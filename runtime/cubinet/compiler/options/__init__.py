"""A user's nvcc options. A new option is a name in `nvcc_table`.

`parser` turns a pasted flag list into the words that an entry stores, and `record` says what those mean to a compile.
"""
