"""Budgets, stop conditions, and the promotions and reruns at the end of a search."""
