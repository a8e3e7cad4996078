from vidprep.cli.main import main

main()
