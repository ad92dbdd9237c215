"""The registry of search methods, rules, metrics and workflows, with their options.

Forms, the API schema and the command line are derived from these catalogs. An entry's implementation is
imported only when it is used, so importing a catalog is fast.
"""
