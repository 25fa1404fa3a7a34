"""`vitrify aliases`: the names of each function and class of a package."""

from __future__ import annotations

import difflib
import json
import os
import sys
from typing import Annotated, Any

import typer

from vitrify.aliases import Aliases, Survey
from vitrify.cli.failures import CommandError, InputError
from vitrify.cli.output import progress
from vitrify.cli.programs import AsJson


def _prefixes(description: str) -> Any:
    return typer.Option(metavar="PREFIX", help=f"{description} Repeatable.")


def aliases(
    package: Annotated[str, typer.Argument(metavar="PACKAGE", help="A package, or a dotted name.")],
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Look up one name.")] = None,
    exclude: Annotated[list[str] | None, _prefixes("Drop the names under this.")] = None,
    avoid: Annotated[list[str] | None, _prefixes("Do not recommend names under this.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print `real<TAB>recommended,other,...` for each object of a package, or for one name.

    \b
    vitrify aliases numpy --avoid numpy.matlib
    vitrify aliases numpy.abs
    """
    if not all(part.isidentifier() for part in package.split(".")):
        raise InputError(f"{package!r} is not the name of a package")
    sys.path.append(os.getcwd())
    with progress(f"Importing {package}"):
        survey = Survey(package, exclude or (), avoid or ())
        try:
            failures = _import(survey)
        except _NoSuchModule:
            if name or "." not in package:
                raise
            name, survey = package, Survey(package.partition(".")[0], exclude or (), avoid or ())
            failures = _import(survey)
        groups = survey.groups()
    for failure in failures:
        print(f"vitrify: {failure}", file=sys.stderr)
    if name:
        groups = [_look_up(groups, name, survey.package)]
    if as_json:
        print(json.dumps([group._asdict() for group in groups]))
    else:
        for group in groups:
            print(f"{group.real}\t{','.join([group.recommended, *group.others])}")


class _NoSuchModule(InputError):
    pass


def _import(survey: Survey) -> list[str]:
    try:
        return survey.import_all()
    except (Exception, SystemExit) as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if f"{survey.package}.".startswith(f"{missing}."):
            raise _NoSuchModule(f"there is no package named {survey.package!r}") from None
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"importing {survey.package} raised {cause}") from None


def _look_up(groups: list[Aliases], name: str, package: str) -> Aliases:
    group_of = {
        x: group for group in groups for x in (group.real, group.recommended, *group.others)
    }
    full = name if name.startswith(f"{package}.") else f"{package}.{name}"
    if full not in group_of:
        close = difflib.get_close_matches(full, group_of, n=1)
        hint = f"; did you mean {close[0]}?" if close else ""
        raise CommandError(f"{full} is no function or class of {package}{hint}")
    return group_of[full]
