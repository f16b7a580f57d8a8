// Only host code can use this header. A source may still include it.
