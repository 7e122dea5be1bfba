import pytest

from phasefit.errors import InputError
from phasefit.snakemake.options import Options


def test_snakemake_keeps_its_own_arguments():
    options, rest = Options.parse(
        [
            "-c",
            "2",
            "--phasefit-skip",
            "a,b",
            "--phasefit-skip=c",
            "--phasefit-no-pack",
            "x",
            "--",
            "--phasefit-y",
        ]
    )
    assert options == Options(skip=("a", "b", "c"), pack=False)
    assert rest == ["-c", "2", "x", "--", "--phasefit-y"]


def test_the_environment_adds_to_the_snakefile(monkeypatch):
    monkeypatch.setenv("PHASEFIT_OPTIONS", "--phasefit-max-mem-mb 9 --phasefit-skip 'b*'")
    both = Options(skip=("a",), max_mem_mb=5, max_runtime=7) | Options.from_environment()
    assert both == Options(skip=("a", "b*"), max_mem_mb=9, max_runtime=7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--phasefit-skp", "a"], "is no option"),
        (["--phasefit-skip"], "needs a value"),
        (["--phasefit-skip", "--cores"], "needs a value"),
        (["--phasefit-max-mem-mb", "4G"], "whole number"),
        (["--phasefit-max-runtime=0"], "above 0"),
    ],
)
def test_a_bad_option_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Options.parse(arguments)
