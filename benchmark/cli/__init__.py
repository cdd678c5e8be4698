"""The `benchmark` command. Modules here import heavy libraries inside commands, so that help is instant."""
