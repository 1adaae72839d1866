from malgwi.cli import main

main()
