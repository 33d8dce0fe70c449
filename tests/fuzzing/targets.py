"""The targets by name, and playing one seed of one."""

from . import explorer, files, histories, languages, sizes, tools
from .trial import Trial, prose, queries_in_process

TARGETS = {
    target.__name__: target
    for target in (
        tools.every_tool,
        tools.bulk_files,
        languages.datalog,
        languages.sql_results,
        languages.edn_forms,
        languages.moments,
        languages.settings,
        files.log_reader,
        files.sync_files,
        files.imported_texts,
        files.imported_databases,
        histories.git_history,
        files.hook_payloads,
        explorer.explorer_routes,
        sizes.large_arguments,
        sizes.large_files,
    )
}


def play(folder, target, seed):
    trial = Trial(folder, seed)
    with prose(), queries_in_process():
        TARGETS[target](trial)
    trial.memory.store.close(tidy=False)
    return trial
