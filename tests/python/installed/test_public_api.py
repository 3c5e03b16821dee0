"""Programs that were written against a release keep working, so public_api.txt only grows."""

import inspect
from pathlib import Path

import thimble

# Callers get the other classes only from Thimble, so their constructors may change.
MADE_BY_CALLERS = ("Arena", "Engine", "Generator", "InputFormat", "Planes", "Pool", "ShapeRange")
PROTOCOLS = ("__enter__", "__dlpack__", "__dlpack_device__", "__cuda_array_interface__")


def parameters_of(function):
    given = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return str(inspect.Signature(bare))


def names_in(kind):
    return {*dir(kind), *getattr(kind, "__annotations__", ())}


def describe_class(name, kind):
    if issubclass(kind, Exception):
        yield f"exception {name}: " + ", ".join(base.__name__ for base in kind.__bases__)
    else:
        yield f"class {name}" + (parameters_of(kind) if name in MADE_BY_CALLERS else "")
    for member in sorted(names_in(kind).difference(*map(names_in, kind.__bases__))):
        if member in PROTOCOLS or not member.startswith("_"):
            value = getattr(kind, member, None)
            yield f"{name}.{member}" + (parameters_of(value) if inspect.isroutine(value) else "")


def describe_package():
    for name in thimble.__all__:
        value = getattr(thimble, name)
        if inspect.isclass(value):
            yield from describe_class(name, value)
        else:
            yield name + parameters_of(value)


def test_the_public_names_and_parameters_are_those_that_were_promised():
    lines = Path(__file__).with_name("public_api.txt").read_text().splitlines()
    assert list(describe_package()) == [line for line in lines if not line.startswith("#")]
