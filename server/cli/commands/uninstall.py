"""Take out of agents' settings what install added. The memories stay."""

from argparse import ArgumentParser, Namespace

from eventstore.errors import HindlogError
from server.cli.confirming import agreed
from server.cli.installing import add_options, carry_out, installer_for
from server.cli.shell import Shell
from server.cli.terminal import tell


def configure(parser: ArgumentParser) -> None:
    add_options(parser, "all that have it, after asking")


def run(options: Namespace, shell: Shell) -> int:
    from server.install.clients import Client, named

    installer = installer_for(shell)

    def may_have_it(client: Client) -> bool:
        try:
            return bool(installer.plan(client, None).changes)
        except HindlogError:
            return True

    if options.target:
        targets = named(options.target, installer.root)
    elif not (targets := list(filter(may_have_it, installer.clients.values()))):
        tell(
            f"hindlog is not installed for {installer.root or 'this user. For a project, add --project'}."
        )
        return 0
    elif not options.dry_run:
        tell(f"hindlog is in {', '.join(client.name for client in targets)}.")
        if not agreed(shell, "Take it out?"):
            return 1
    return int(len(carry_out(shell, installer, targets, lambda client: None)) < len(targets))
