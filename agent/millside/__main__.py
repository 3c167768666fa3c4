from millside.cli import main

main()
