from cqctl.cli.main import main

main(prog_name="cqctl")
