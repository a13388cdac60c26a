from gridqa.cli.main import main

main()
