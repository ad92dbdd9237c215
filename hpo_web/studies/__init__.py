"""Studies and trials: their models, and the transactions and services that change them."""
