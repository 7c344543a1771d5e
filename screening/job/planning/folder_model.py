"""Which model a run uses: the one that it names, or else its folder's."""

import shlex
from pathlib import Path

from screening.errors import UsageError
from screening.models.model import Model, load_model
from screening.results.directory import Directory
from screening.results.folder import ResultsFolder
from screening.results.state import State
from screening.results.writer import check_classes
from screening.storage import layout

SUPERSEDED = ("default", "accurate")
SAFE_FORMAT = 3
"""Under these names, earlier formats clear a third of a screening programme's referable eyes."""


def choose_model(
    directory: Directory, state: State | None, named: str | Path | Model | None, source: str
) -> Model:
    """`named` may also be the label of a model that the folder has used."""
    if state is None:
        return named if isinstance(named, Model) else load_model(named)
    folder = ResultsFolder(directory, state)
    if named is None:
        model = folder.model()
        if (
            model.name in SUPERSEDED
            and model.settings.format < SAFE_FORMAT
            and not state.model_chosen
        ):
            run = shlex.join(["screening", "run", source, directory.location])
            raise UsageError(
                f"This folder's model, {model.label}, misses much that today's {model.name} finds. "
                f"Choose once, with your usual options. To change: `{run} --model {model.name} "
                f"--rescreen`. To keep it: `{run} --model {model.label}`."
            )
        return model
    if isinstance(named, str) and layout.model_file(named) in directory.files(layout.MODELS, ""):
        named = folder.model(named)
    model = named if isinstance(named, Model) else load_model(named)
    check_classes(directory, state, model)
    return model
