"""Experiments on the bench itself: checking, calibrating and aligning."""
