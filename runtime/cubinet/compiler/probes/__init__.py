"""Asks the compiler about each function. `unit` writes the questions as C++, and `tables` reads the answers."""
