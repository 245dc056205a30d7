from facetasks.cli.app import main

main()
