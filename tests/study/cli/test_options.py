import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from quickstudy.study import search
from quickstudy.study.cli.app import app
from quickstudy.study.cli.options import with_settings
from quickstudy.study.config.keywords import name_keywords_in_errors
from quickstudy.study.config.settings import Settings, format_flags, read_settings
from quickstudy.study.errors import InputError


def parse_flags(*arguments):
    parsed, parser = [], typer.Typer()
    parser.command()(with_settings(Settings.model_fields)(lambda settings: parsed.append(settings)))
    parser(list(arguments), standalone_mode=False)
    return parsed[0]


def test_repeated_list_flags_add_up():
    flags = "--optimizer sgd --optimizer adam,muon --ignore a --ignore b --seeds 3 --seeds 3"
    assert parse_flags(*flags.split()) == read_settings(
        optimizer="sgd,adam,muon", ignore="a,b", seeds=3
    )


@pytest.mark.parametrize("flag", ["--seeds", "--label", "--image-shape"])
def test_repeated_single_valued_flag_is_refused(flag):
    with pytest.raises(InputError, match=f"{flag} takes one value, but got 3 and 4"):
        parse_flags(flag, "3", flag, "4")


def test_lightning_and_optuna_spellings_are_accepted():
    flags = "--n-trials 5 --study-name a --precision bf16-mixed --accelerator gpu"
    settings = parse_flags(*flags.split())
    assert (settings.trials, settings.name, settings.precision) == (5, "a", "bf16")
    assert settings.accelerator in ("cuda", "mps")
    assert settings == read_settings(
        n_trials=5, study_name="a", precision="bf16", accelerator="gpu"
    )


def test_formatted_flags_parse_to_the_same_settings():
    params = {"model.lr": "1e-3:1:linear", "data.flip": [True, None]}
    settings = read_settings(params=params, outline=True, target=-1.5, extra="a,b.csv", lr=[1, 2])
    assert parse_flags(*format_flags(settings.get_explicit_values())) == settings


def test_help_groups_flags_with_the_shapes_last(capsys):
    app(["search", "--help"], standalone_mode=False)
    sections = re.split(r"(?m)^(\w[\w -]*):$", capsys.readouterr().out)
    assert "--lr" in sections[sections.index("Hyperparameters") + 1]
    assert sections[-2] == "The built-in shapes" and "--corners" in sections[-1]


def test_python_errors_name_keywords_but_keep_commands_and_values():
    with pytest.raises(ValueError, match=r"^`max_epochs` 0"):
        search("iris", max_epochs=0)
    with pytest.raises(ValueError, match=r'^params\["model.lr"\]: the range is reversed'):
        search("iris", params={"model.lr": "2:1"})
    with pytest.raises(InputError) as error, name_keywords_in_errors():
        raise InputError(
            "the study's --param '--a b', a--b: run `quickstudy data --seed 1`, or --name"
        )
    expected = "the study's `params` '--a b', a--b: run `quickstudy data --seed 1`, or `name`"
    assert str(error.value) == expected


def test_unexpected_exception_offers_its_traceback(workspace):
    before = "import quickstudy.study.cli.app as cli; cli.run_train = lambda settings: 1 / 0"
    process = workspace("train", before=before)
    assert process.code == 1 and "set QUICKSTUDY_TRACEBACK=1" in process.err
    process = workspace.start("train", before=before, environment={"QUICKSTUDY_TRACEBACK": "1"})
    process.wait_until("Error: ZeroDivisionError")
    assert "Traceback (most recent call last)" in process.err


def test_version_is_printed():
    output = subprocess.check_output([Path(sys.executable).with_name("quickstudy"), "--version"])
    assert re.fullmatch(rb"quickstudy \d+\.\d+\.\d+\n", output)
