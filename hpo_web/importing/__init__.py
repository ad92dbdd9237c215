"""Import of studies from other tuning tools, and transfer of study archives between servers."""
