"""Watch an agent's session be recorded, recalled, rewound and replayed, in a throwaway store."""

from argparse import ArgumentParser, Namespace

from server.cli.shell import Shell, exit_on_terminate
from server.explorer import launch


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--ui", action="store_true", help="open a demo store in the explorer")
    launch.configure(parser)


def run(options: Namespace, shell: Shell) -> int:
    if options.ui:
        from server.explorer import tour

        exit_on_terminate()
        with tour.throwaway() as (store, caller):
            launch.serve(shell, store, caller)
        return 0

    from server import demo

    return 0 if demo.play() else 1
