"""The shipped experiments, a folder each."""
