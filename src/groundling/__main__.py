from groundling.cli import main

main(prog_name="groundling")
