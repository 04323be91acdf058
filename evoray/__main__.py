from evoray.cli import main

main()
