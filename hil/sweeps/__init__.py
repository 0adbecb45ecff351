"""One run over a grid of protocol and bench values."""
