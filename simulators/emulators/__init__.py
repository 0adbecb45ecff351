"""Wire-level emulators of real instruments, in front of the simulated bench."""
