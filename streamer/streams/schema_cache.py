"""What is derived from a schema, computed once for all the streams whose schemas are alike."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Concatenate, Final

from streamer.streams.schema import Schema

_MAX_RESULTS: Final = 128


def cache_by_schema[**Parameters, Result](
    function: Callable[Concatenate[Schema, Parameters], Result],
) -> Callable[Concatenate[Schema, Parameters], Result]:
    """Cache `function` by its schema's signature and its other arguments, which are positional."""
    results: dict[Hashable, Result] = {}

    @wraps(function)
    def call_function(schema: Schema, /, *arguments: Any, **_: Any) -> Result:
        key = schema.compute_signature(), arguments
        if (result := results.get(key)) is None:
            if len(results) >= _MAX_RESULTS:
                results.clear()
            result = results[key] = function(schema, *arguments, **_)
        return result

    return call_function
