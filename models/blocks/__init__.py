"""Layers and graph operations that the zoo shares, and that any plugin can use."""
