from nbreplay.cli import main

main(prog_name="nbreplay")
