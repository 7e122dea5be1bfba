"""The `phasefit` command. Each subcommand has a module, which is imported only when it is used."""

import sys
from importlib import import_module

from phasefit import __version__

TYPE_CHECKING = False  # Importing typing would slow down `phasefit record`.
if TYPE_CHECKING:
    import typer

# In the order of the help. A command is the function of its name, in the module of its name.
_COMMANDS = (
    *("snakemake", "report", "status", "import", "export", "record"),
    *("init", "run"),
    *("graph", "mine", "inspect", "hugepages", "doctor"),
)


def main() -> None:
    """Run the command line. An error that the user can mend is printed without a traceback."""
    first = sys.argv[1] if sys.argv[1:] else ""
    try:
        if first == "--version":
            print(f"phasefit {__version__}")
        elif first == "record":  # It stays in memory beside the job, so it does without typer.
            import_module("phasefit.cli.record").record()
        else:
            _application((first,) if first in _COMMANDS else _COMMANDS)(prog_name="phasefit")
    except (ValueError, OSError) as error:
        sys.exit(f"phasefit: {error}")
    except MemoryError as error:
        sys.exit(f"phasefit: there is not enough memory ({str(error) or 'an allocation failed'})")


def _application(commands: tuple[str, ...] = _COMMANDS) -> "typer.Typer":
    import typer

    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

    # `main` answers --version before typer is imported. It is declared here for the help.
    @app.callback()
    def phasefit(
        version: bool = typer.Option(False, "--version", help="Print the version and exit."),
    ) -> None:
        """Autotuned graph and data-mining kernels, and jobs sized from their own history."""

    for name in commands:
        _add_command(app, name)
    return app


def _add_command(app: "typer.Typer", name: str) -> None:
    if name == "import":
        from phasefit.cli.imports import imports

        app.add_typer(imports, name=name)
        return
    function = getattr(import_module(f"phasefit.cli.{name}"), name)
    if name in ("run", "snakemake"):
        from phasefit.cli.snakemake import Verbatim

        app.command(cls=Verbatim)(function)
    elif name == "export":
        from phasefit.cli.imports import SNAKEMAKE_OPTIONS

        app.command(context_settings=SNAKEMAKE_OPTIONS)(function)
    elif name == "hugepages":
        app.command(context_settings={"allow_interspersed_args": False})(function)
    else:
        app.command()(function)
