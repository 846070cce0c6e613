from outboard.cli.main import main

main()
