"""The frequency-comb extreme learning machine."""
