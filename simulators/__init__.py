"""Physics, simulated instruments and emulators."""
