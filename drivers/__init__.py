"""Drivers for real instruments, and the links under them."""
