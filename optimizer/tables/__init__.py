"""Reading of data files into typed tables, with inference of their format, layout and column kinds."""
