"""Hardware-in-the-loop control for photonic computing labs."""
