"""Graph operations and layers that any model can build on."""
