"""The study archive format (study.zip), which transfers a complete study between servers."""
