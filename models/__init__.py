"""The model contract and the zoo."""
