"""Totals, trailers and notes: rows that describe a table and are not part of it."""
