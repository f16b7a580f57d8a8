"""Takes the layouts of structs from the C that cicc writes beside its PTX, which spares a second run with -G.

That C has each struct's members, but no offsets, and it leaves some facts out. So a layout is used only if:

- `declarations` knows every word of its text;
- `attributes` finds no alignment in the source that the C could omit;
- it has the size and the alignment that the probes give, and none of its rivals from `placement` has (`answers`).
"""
