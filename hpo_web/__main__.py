"""The entry point of `python -m hpo_web`."""

from hpo_web.cli import main

main()
