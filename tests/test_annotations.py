"""Python evaluates an annotation when a library asks for it, as Textual does of a handler's."""

import importlib
import inspect
import pkgutil

import pytest


def definitions(module):
    for _, member in inspect.getmembers(module):
        if getattr(member, "__module__", None) == module.__name__:
            yield member
            if inspect.isclass(member):
                yield from list(vars(member).values())


@pytest.mark.parametrize("package", ["qdeck", "qdeck_console", "qdeck_daemon", "qdeck_protocol"])
def test_every_annotation_can_be_evaluated(package):
    found = pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
    modules = [importlib.import_module(each.name) for each in found if "__main__" not in each.name]
    functions = filter(inspect.isfunction, (d for m in modules for d in definitions(m)))
    assert sum(len(inspect.get_annotations(function)) for function in functions) > 0
