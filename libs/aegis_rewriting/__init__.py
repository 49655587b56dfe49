"""Reads kernels and their launches from source, and edits them in place. It runs no user code."""
