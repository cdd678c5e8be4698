"""Raw logs, to events, to per-window tables, to DGL heterographs."""
