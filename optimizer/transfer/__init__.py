"""Transfer learning from past studies. Scores are compared within a study, never between studies."""
