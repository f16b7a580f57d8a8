"""Takes the layouts of structs from the C that cicc writes beside its PTX, which spares a second run with -G.

That C has each struct's members, but no offsets, and it leaves some facts out. A result is used only if `declarations`
knows every word of its text, `attributes` and `numbers` find in the source that the C has omitted nothing, no base that
it omits could move a member (`entries`), and the size and alignment are those of the probes (`answers`).
"""
