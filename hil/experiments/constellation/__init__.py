"""Densities of received 16QAM symbols, compressed to a few numbers."""
