"""Searches for faster variants, one change at a time."""
