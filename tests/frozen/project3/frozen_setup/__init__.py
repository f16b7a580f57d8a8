"""A package around an extension."""
