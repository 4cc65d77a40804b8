"""A check of the arguments of a public function against its annotations."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable, Sequence
from functools import cache, wraps
from numbers import Integral, Real
from typing import Any, TypeAliasType, Union, Unpack, get_args, get_origin

from numpy.typing import ArrayLike

from eafl_des.model.errors import InputError, format_value

# NumPy's scalars and arrays are as valid as the built-in types, and any value is true or false.
_ACCEPTED_CLASSES: dict[Any, type] = {
    Any: object,
    bool: object,
    int: Integral,
    float: Real,
    tuple: Iterable,
    Sequence: Iterable,
}


def check_argument_types[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Wrap `function` so that an argument of the wrong type raises an InputError that names the parameter."""
    signature = inspect.signature(function, annotation_format=Format.STRING)

    @cache
    def get_annotation(name: str) -> Any:
        """Evaluate one annotation, and only when it is needed, because that can trigger a lazy import."""
        try:
            return eval(signature.parameters[name].annotation, function.__globals__)
        except ImportError:  # the function itself reports a missing extra
            return Any

    @wraps(function)
    def call_function(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        for name, given in signature.bind(*arguments, **keywords).arguments.items():
            parameter = signature.parameters[name]
            if name == "self" or given is parameter.default:
                continue
            annotation = get_annotation(name)
            if parameter.kind is not parameter.VAR_KEYWORD:
                for value in given if parameter.kind is parameter.VAR_POSITIONAL else [given]:
                    _check_value(f"{function.__name__}: {name}", value, annotation)
            elif get_origin(annotation) is Unpack:
                for key, value in given.items():
                    _check_value(
                        f"{function.__name__}: {key}", value, get_args(annotation)[0].__annotations__.get(key, Any)
                    )
        return function(*arguments, **keywords)

    return call_function


def _check_value(location: str, value: object, annotation: Any) -> None:
    if not _matches_annotation(value, annotation):
        raise InputError(
            f"{location} = {format_value(value)} has the wrong type ({type(value).__name__}); "
            f"give {_describe_annotation(annotation)}"
        )


def _list_alternatives(annotation: Any) -> list[Any]:
    if annotation is ArrayLike:
        return [Any]
    if isinstance(annotation, TypeAliasType):
        return _list_alternatives(annotation.__value__)
    if get_origin(annotation) is Union:
        return [each for member in get_args(annotation) for each in _list_alternatives(member)]
    return [annotation]


def _matches_annotation(value: object, annotation: Any) -> bool:
    """Check the value's class, and the items of a list or a tuple. An iterator is not consumed."""
    for alternative in _list_alternatives(annotation):
        origin = get_origin(alternative) or alternative
        if isinstance(value, accepted_class := _ACCEPTED_CLASSES.get(origin, origin)):
            items = value if accepted_class is Iterable and isinstance(value, list | tuple) else ()
            if all(_matches_annotation(item, get_args(alternative)[0]) for item in items):
                return True
    return False


def _describe_annotation(annotation: Any) -> str:
    names = []
    for alternative in _list_alternatives(annotation):
        origin = get_origin(alternative) or alternative
        has_items = _ACCEPTED_CLASSES.get(origin, origin) is Iterable
        item_text = f" of ({_describe_annotation(get_args(alternative)[0])})" if has_items else ""
        names.append(origin.__name__.replace("NoneType", "None") + item_text)
    return " or ".join(dict.fromkeys(names))
