"""Typed settings, as data sets, models and runs declare them."""

from collections.abc import Mapping
from typing import Annotated, Any, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from benchmark.datasets.errors import UserError, unknown


def _words(value: Any) -> tuple[str, ...] | None:
    if value is None:
        return None
    return tuple(str(word).strip() for word in (value if isinstance(value, list | tuple) else str(value).split(",")))


Words = Annotated[tuple[str, ...], BeforeValidator(_words)]
"""A list, which the command line gives as `a,b`."""


class Settings(BaseModel):
    """Immutable settings. Values from the command line arrive as text and take the field's type."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Validate the user's values. `prefix` is what stood before each name, as in `dataset.`."""
        for name in values:
            if name not in cls.model_fields:
                raise unknown("setting", prefix + name, (prefix + known for known in cls.model_fields))
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = error.errors()
            reason = " or ".join(
                problem["msg"].removeprefix("Value error, ")
                for problem in problems
                if problem["loc"][:1] == problems[0]["loc"][:1]
            )
            if not problems[0]["loc"]:
                raise UserError(reason) from None
            name = str(problems[0]["loc"][0])
            if name not in values:
                raise UserError(f"The setting {prefix}{name} is required.") from None
            if problems[0]["type"] == "literal_error":
                choices = map(str, get_args(cls.model_fields[name].annotation))
                raise unknown(f"value of {prefix}{name}", str(values[name]), choices) from None
            raise UserError(f"Bad setting {prefix}{name}={values[name]}: {reason}.") from None
