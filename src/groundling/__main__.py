from groundling.cli import run

run()
