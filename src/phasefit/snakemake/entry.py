"""The two ways into a run: `phasefit snakemake`, and `fit(workflow)` in a Snakefile.

Both replace `Workflow.execute` by a function that sets up the hooks and then calls the original.
"""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NoReturn

import snakemake
from snakemake import cli
from snakemake.logging import logger
from snakemake.workflow import Workflow
from snakemake_interface_common.exceptions import WorkflowError

from phasefit.errors import InputError, PhasefitError
from phasefit.snakemake import internals
from phasefit.snakemake.job_specs import JobSpecs
from phasefit.snakemake.options import Options

_mismatch = internals.mismatch()
_plain_execute = getattr(Workflow, "execute", None)
# What the command line gave: options in the main process, and job specs in one started for a job.
_given: Options | JobSpecs = Options()


def run_snakemake(arguments: Sequence[str], given: Options | JobSpecs) -> NoReturn:
    """Run Snakemake's command line in this process, with phasefit in every workflow it executes."""
    global _given
    _given = given
    if _mismatch:
        print(_unfitted(), file=sys.stderr)
    else:
        Workflow.execute = _execute
        if not isinstance(given, Options):
            internals.read_escaped_targets()
    sys.argv = ["snakemake", *arguments]
    cli.main()
    raise AssertionError("Snakemake exits by itself")


def attach(workflow: Any, options: Options) -> None:
    """Put phasefit into one workflow. The options of several calls add up."""
    if not isinstance(workflow, Workflow):
        raise InputError("fit() takes the Snakefile's own variable: write fit(workflow)")
    if _mismatch:
        logger.warning(_unfitted())
        return
    vars(workflow)["phasefit"] = _written(workflow) | options
    vars(workflow)["execute"] = partial(_execute, workflow)


def _unfitted() -> str:
    return (
        f"phasefit: warning: jobs run unfitted and unrecorded, since Snakemake "
        f"{snakemake.__version__} lacks {_mismatch}. Install another version of one of them."
    )


def _written(workflow: Any) -> Options:
    """Return the options that the Snakefile gave to `fit`."""
    return vars(workflow).get("phasefit", Options())


def _execute(workflow: Any, **settings: Any) -> Any:
    assert _plain_execute
    with ExitStack() as stack:
        try:
            if not isinstance(_given, Options):
                from phasefit.snakemake import job_process

                job_process.set_up(stack, workflow, settings, _given, _written(workflow))
            elif (
                workflow.is_main_process
                and not settings["executor_plugin"].common_settings.touch_exec
            ):
                from phasefit.snakemake import main_process  # Too heavy for a job's process.

                options = _written(workflow) | Options.from_environment() | _given
                main_process.set_up(stack, workflow, settings, options)
        except PhasefitError as error:
            raise WorkflowError(f"phasefit: {error}") from None
        return _plain_execute(workflow, **settings)
