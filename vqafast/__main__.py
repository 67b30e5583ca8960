from vqafast.cli.main import main

main()
