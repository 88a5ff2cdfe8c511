"""From recordings to LLRs: one list of stages, with one way to train, enrol, score, calibrate and save it.

A run, an exported system and the conformance check differ only in the store that the chain works over.
"""
