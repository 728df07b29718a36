from qdeck_console.cli.main import main

main()
