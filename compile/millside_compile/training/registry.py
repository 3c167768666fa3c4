"""Every model by its name, and the settings to try."""

from millside.errors import MillsideError
from millside_compile.learners.job import ModelKind, Params
from millside_compile.learners.trees import TREES
from millside_compile.nets.kinds import VITNR
from millside_compile.papers.models import PAPER_MODELS
from millside_compile.training.options import Options

MODELS: dict[str, ModelKind] = TREES | {"vitnr": VITNR} | PAPER_MODELS


def presets(name: str, options: Options) -> list[Params]:
    """The settings to choose between, with the user's own values on top."""
    if name not in MODELS:
        raise MillsideError(f"there is no model {name!r}; choose from {', '.join(MODELS)}")
    model, fixed = MODELS[name], options.params
    known = set(model.space).union(*model.compact, *model.papers.values())
    if model.network:  # it checks its own settings
        fixed = {"epochs": options.epochs} | fixed if options.epochs else fixed
    elif unknown := sorted(set(fixed) - known):
        raise MillsideError(f"{name} has no setting {unknown[0]!r}; it has {', '.join(sorted(known))}")
    if options.size == "paper":
        first = next(iter(model.papers.values()))
        return [model.papers.get(options.paper or "", first) | fixed]
    choices = model.compact[:1] if options.quick else model.compact
    return [params | fixed for params in choices]
