"""Trained systems and enrolled speakers as files, for use after an evaluation."""
