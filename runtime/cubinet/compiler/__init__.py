"""Turns sources into images. Builds use it; a runtime imports it only on a miss."""
