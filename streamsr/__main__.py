from streamsr.cli.main import main

main()
