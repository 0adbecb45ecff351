"""Shipped protocols and benches."""
