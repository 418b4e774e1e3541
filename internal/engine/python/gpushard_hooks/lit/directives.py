"""Reads a lit test's REQUIRES and RUN lines, by which rules may select it."""

from __future__ import annotations

import re
from typing import Any

import lit.TestRunner

_TOKEN = re.compile(r"[!()]|(?:[-+=.\w]|\{\{.+?\}\})+")


def describe(test: Any) -> dict[str, list[str]]:
    """Returns empty lists for a test whose source cannot be read."""
    features: list[str] = []
    commands: list[str] = []
    keywords = ["RUN:", "REQUIRES:", "END."]
    try:
        lines = lit.TestRunner.parseIntegratedTestScriptCommands(test.getSourcePath(), keywords)
        for _, keyword, text in lines:
            if keyword == "END." and not text.strip():
                break
            if keyword == "RUN:":
                _continue_or_add(commands, text.strip())
            elif keyword == "REQUIRES:":
                features += _required(text)
    except (OSError, ValueError):  # lit reports it when the test runs
        pass
    return {"features": features, "commands": commands}


def _continue_or_add(commands: list[str], text: str) -> None:
    if commands and commands[-1].endswith("\\"):
        commands[-1] = f"{commands[-1][:-1].rstrip()} {text}"
    else:
        commands.append(text)


def _required(expression: str) -> list[str]:
    """Leaves out the features that the expression asks to be absent."""
    found, negated_groups, negated = [], [False], False
    for token in _TOKEN.findall(expression):
        if token == "!":
            negated = not negated
            continue
        if token == "(":
            negated_groups.append(negated_groups[-1] != negated)
        elif token == ")":
            negated_groups = negated_groups[:-1] or [False]
        elif negated_groups[-1] == negated:
            found.append(token)
        negated = False
    return found
