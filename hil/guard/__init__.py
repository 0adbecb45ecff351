"""What keeps a real bench safe when its run cannot: locks and the watchdog."""
