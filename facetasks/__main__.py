"""`python -m facetasks`."""

from facetasks.cli.app import main

main()
