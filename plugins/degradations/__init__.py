"""Audio stages that make a recording worse in a stated way."""
