"""A reservoir computer followed by a bank of FIR filters."""
