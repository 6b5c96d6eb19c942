"""A declaration gives the shell and Python the same options and validation, each in its own spelling."""

import inspect
from pathlib import Path

import naive
import pytest

import rulerank
from rulerank.cli.adapter import ShellCommand
from rulerank.cli.main import main
from rulerank.cli.reference import generate_reference
from rulerank.commands import list_command_names, load_declaration

TITANIC = naive.SAMPLES / "titanic.csv"


def test_reference_is_current():
    reference = Path(__file__).parents[2] / "docs" / "reference.md"
    assert reference.read_text(encoding="utf-8") == generate_reference(), "run `make docs`"


def test_registry_lists_every_command_package():
    packages = {path.parent.name for path in Path(rulerank.__file__).parent.glob("commands/*/command.py")}
    assert packages == {name.replace("-", "_") for name in list_command_names()}


@pytest.mark.parametrize("name", list_command_names())
def test_every_parameter_is_a_shell_option(name):
    declaration = load_declaration(name)
    parameters = inspect.signature(declaration.function).parameters.values()
    expected = {parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD}
    assert expected <= {parameter.name for parameter in ShellCommand(declaration).params}


@pytest.mark.parametrize("name", sorted(set(list_command_names()) - {"show", "rate"}))
def test_command_is_exported(name):
    declaration = load_declaration(name)
    assert getattr(rulerank, declaration.function.__name__).declaration is declaration
    assert declaration.function.__name__ in rulerank.__all__


@pytest.mark.parametrize(
    ("keyword", "value", "flag"),
    [
        ("min_count", 0, "--min-count"),
        ("min_support", 5.0, "--min-support"),
        ("min_support", float("nan"), "--min-support"),
        ("itemsets", "closd", "--itemsets"),
        ("skip_lines", -1, "--skip-lines"),
    ],
)
def test_errors_use_the_callers_spelling(keyword, value, flag, capsys):
    assert main(["mine", str(TITANIC), flag, str(value)]) == 2
    assert flag in capsys.readouterr().err
    with pytest.raises(rulerank.UsageError, match=keyword) as raised:
        rulerank.mine(TITANIC, **{keyword: value})
    assert "--" not in str(raised.value)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Set --min-count 5.", "Set min_count=5."),
        ("Use --itemsets closed or --case-sensitive.", "Use itemsets='closed' or case_sensitive=True."),
        ("Clear it with --where ''.", "Clear it with where=''."),
        ("Raise --max-length or -k.", "Raise max_length or `k`."),
        (
            "No item '--target'. Run `rulerank mine --like x`.",
            "No item '--target'. Run `rulerank mine --like x`.",
        ),
    ],
)
def test_flags_are_spelled_as_keywords(message, expected):
    assert rulerank.mine.declaration.spell_for_python(message) == expected


def test_alternatives_are_keyword_arguments_in_python(tmp_path):
    (path := tmp_path / "pivot.csv").write_text("a,b,c\n" + "0,2.5,0\n1.5,0,0\n0,0,3.5\n" * 5)
    with pytest.raises(rulerank.InputError, match="layout='onehot'"):
        rulerank.mine(path)


def test_none_selects_the_default():
    options = rulerank.find_exceptions(TITANIC, by=None).metadata["stages"][-1]["options"]
    assert options["by"] == "acep"


def test_a_second_value_for_a_single_valued_option_is_rejected(capsys):
    assert main(["mine", str(TITANIC), "--target", "sex", "--target", "age"]) == 2
    assert "--target" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("compress", ["--time-column", "--within"]),
        ("find-subgroups --target survived=yes", ["--time-column", "--item-column", "--attribute-column"]),
        ("find-invariants", ["--within", "--entity-column", "--bins"]),
    ],
)
def test_help_omits_the_options_that_a_command_rejects(command, flags, tmp_path, capsys):
    assert main([*command.split(), "--help"]) == 0
    help_text = capsys.readouterr().out
    assert help_text.index("--output") < help_text.index("--separator")
    for flag in flags:
        assert flag not in help_text
        assert main([*command.split(), str(TITANIC), flag, "class", "-o", str(tmp_path / "result")]) == 2


def test_a_misspelled_keyword_suggests_an_option_of_the_command():
    with pytest.raises(rulerank.UsageError, match="'min_count'"):
        rulerank.mine(TITANIC, min_cont=2)
