"""A model and a data set, registered through the entry points in pyproject.toml."""
