from groundling.cli import run

run(prog_name="groundling")
