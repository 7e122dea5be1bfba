from phasefit.cli import main

main()
