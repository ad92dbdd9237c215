"""Plotly figures as plain dicts, shared by the live pages and the report.

Colors are CSS variables, which plots.js resolves. The `customdata` of a point is its trial number.
"""
