from bgs.cli import main

main()
