from pgmuda.cli.main import main

main()
