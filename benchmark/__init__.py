"""Forecast network attacks on dynamic graphs, and compare the models that do."""

__version__ = "0.1.0"
