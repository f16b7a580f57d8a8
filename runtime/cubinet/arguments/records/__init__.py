"""Tells whether a NumPy or ctypes value is laid out as a C++ type is. Equal sizes alone say nothing of that."""
