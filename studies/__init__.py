"""Experiments that list runs for the runner."""
