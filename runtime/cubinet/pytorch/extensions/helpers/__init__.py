"""The functions that an extension's library calls by name. Stored wheels hold those names, so none may change."""
