"""Crosses a protocol with systems. Each step is a pure function of its inputs, options and code."""
