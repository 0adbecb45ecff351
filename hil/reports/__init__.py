"""Stored runs as pages, figures and files. Nothing here knows any one experiment."""
