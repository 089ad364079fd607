from vslot.cli import main

main()
