from fleetfit.cli import main

main()
