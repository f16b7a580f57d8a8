"""Takes the layouts of structs from the C that cicc writes beside its PTX, which spares a second run with -G.

That C has each struct's members, but no offsets, and it leaves some facts out. So `entries` lays the structs out, and
raises `Doubt` wherever a missing fact could matter. `answers` checks each result against the probes.
"""
