"""How to make the objects that wrappers take: modules, configs, enums and plain holders."""

import dataclasses
import enum
import inspect
import re
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

import torch

from maskwright.launches.inference.reader import Reader
from maskwright.launches.inference.usage import Usage
from maskwright.model.call import Instance
from maskwright.recording.signatures import find, parameters_of
from maskwright.workspace.origins import is_project_file


class Recipe(NamedTuple):
    maker: Instance  # an enum's first member, or else a class without its arguments
    declared: list[inspect.Parameter]
    usages: Mapping[str, Usage]
    namespace: Mapping[str, Any]  # in which their annotations have their meaning


def recipe_for(
    parameter: inspect.Parameter, usage: Usage, namespace: Mapping[str, Any], reader: Reader
) -> Recipe | None:
    """None for a parameter that is no object. An enum's members are added to its choices."""
    kind = _own_class(parameter, namespace)
    if kind and issubclass(kind, enum.Enum) and kind.__members__:
        names = (f"{kind.__qualname__}.{name}" for name in kind.__members__)
        usage.choices = [Instance(kind.__module__, name, None) for name in names]
        return Recipe(usage.choices[0], [], {}, {})
    is_described = kind and (
        parameter.name == "self"
        or dataclasses.is_dataclass(kind)
        or issubclass(kind, torch.nn.Module | tuple)
    )
    if kind and (is_described or not usage.attributes):
        reading = reader.read(kind.__init__)
        usages = {**usage.attributes, **(reading.usages if reading else {})}
        maker = Instance(kind.__module__, kind.__qualname__, {})
        return Recipe(maker, parameters_of(kind) or [], usages, vars(sys.modules[kind.__module__]))
    if usage.attributes and not usage.tensor:
        declared = [inspect.Parameter(name, parameter.KEYWORD_ONLY) for name in usage.attributes]
        return Recipe(Instance("types", "SimpleNamespace", {}), declared, usage.attributes, {})
    return None


def _own_class(parameter: inspect.Parameter, namespace: Mapping[str, Any]) -> Any:
    """The project's class that a parameter's annotation or default names, if any."""
    annotation = parameter.annotation
    written = re.findall(r"[\w.]+", annotation) if isinstance(annotation, str) else []
    named = (find(namespace, name) for name in written)
    for each in (annotation, *get_args(annotation), *named, type(parameter.default)):
        module = sys.modules.get(each.__module__) if isinstance(each, type) else None
        if is_project_file(getattr(module, "__file__", None) or "<none>"):
            return each
    return None
