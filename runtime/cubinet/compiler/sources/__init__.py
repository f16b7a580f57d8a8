"""Finds the project files that a source can include, and keeps them as a snapshot. Start at `scanner`."""
