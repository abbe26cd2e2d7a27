"""Fills a workbook that a person designed.

The template is prepared once for each build: samples and saved results are taken out, and a hole is left wherever
something depends on the number of rows or on `values`. Each recipient's file then only fills the holes.
"""
