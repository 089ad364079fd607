"""The Python API, one function per module. Each validates its arguments before importing torch."""
