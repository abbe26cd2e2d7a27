"""Loads from a query or a Python function."""
