"""Import files and folders, told apart by content. With no path, offers what is on this machine.

A second import adds nothing. `hindlog revert --batch BATCH` takes an import back.
"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from server.cli.shell import Shell
from server.cli.terminal import tell
from server.hooks import settings

if TYPE_CHECKING:
    from replay.importers import Source


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="a file or folder")


def run(options: Namespace, shell: Shell) -> int:
    from replay.importers import sources_at

    named = [source for path in options.paths for source in sources_at(path.expanduser())]
    shell.start_batch("import")
    adopt = bool(named and options.project_root)
    # What was only offered keeps to the repositories that the user chose to capture.
    capture = settings.Capture() if named else settings.read(shell.store_path)
    imports = [
        source.take_in(
            shell.store,
            shell.caller,
            adopt,
            admits=lambda checkout: capture.chooses(*settings.roots_of(checkout)),
        )
        for source in named or _offered(shell)
    ]
    seq = shell.store.read(lambda snapshot: snapshot.seq)
    if shell.prints_data:
        shell.print({"imports": imports, "seq": seq})
    else:
        for imported in imports:
            shell.print(imported)
            print()
    return 1 if any("refused file" in imported.skipped for imported in imports) else 0


def _offered(shell: Shell) -> list["Source"]:
    from tqdm import tqdm

    from replay.importers import usual_sources
    from server.cli.confirming import agreed

    found = usual_sources(shell.caller)
    tell("Found:" if found else "Found nothing to import. Name a file or folder.")
    for source in found:
        files = f"{len(source.files):,} files, " if source.files[1:] else ""
        size = f" ({files}{tqdm.format_sizeof(source.size, 'B')})" if source.size else ""
        tell(f"  {source.importer.format}: {source.path}{size}")
    if not sys.stdin.isatty():
        return found if found and agreed(shell, "") else []
    return [s for s in found if agreed(shell, f"Import {s.importer.format} from {s.path}?")]
