"""Seeded networks under attack, written as raw files in each native log format."""
