"""Building blocks for the schemas of protocol and bench files."""

import difflib
from collections.abc import Iterable
from typing import Annotated, Any, Literal, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainValidator, model_validator

from hil.units import parse_quantity


class MisplacedError(ValueError):
    """Raised by a section's validator to blame one of the keys below it."""

    def __init__(self, path: tuple[str, ...], message: str) -> None:
        super().__init__(message)
        self.path = path


def suggest(word: str, known: Iterable[str]) -> str:
    """The likely fix for a name that is not among the `known` ones."""
    names = sorted(known)
    close = difflib.get_close_matches(word.lower(), names, n=1)
    return f"did you mean '{close[0]}'?" if close else f"choose from: {', '.join(names) or 'none'}"


class Section(BaseModel):
    """A mapping in a file: no unknown keys, no NaN, and choices in any letter case."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        cleaned = {}
        for key, value in data.items():
            if key not in cls.model_fields:
                raise MisplacedError((key,), f"unknown key; {suggest(key, cls.model_fields)}")
            is_choice = get_origin(cls.model_fields[key].annotation) is Literal
            cleaned[key] = value.lower() if is_choice and isinstance(value, str) else value
        return cleaned


def quantity(example: str, low: str | None = None, high: str | None = None) -> PlainValidator:
    """Validate a value with the dimension of `example`, from `low` to `high`."""

    def validate(text: object) -> float:
        value = parse_quantity(text, example)
        if low is not None and value < parse_quantity(low, example):
            raise ValueError(f"'{text}' is impossible; use at least {low}")
        if high is not None and value > parse_quantity(high, example):
            raise ValueError(f"'{text}' is impossible; use at most {high}")
        return value

    return PlainValidator(validate, json_schema_input_type=str)


def _as_text(name: Any) -> Any:
    """A column may be named 8."""
    return str(name) if type(name) is int else name


def _as_list(names: Any) -> Any:
    return (names,) if isinstance(names, str | int) else names


Name = Annotated[str, BeforeValidator(_as_text)]
Names = Annotated[
    tuple[Name, ...], BeforeValidator(_as_list, json_schema_input_type=list[str] | str)
]
Power = Annotated[float, quantity("0.27 W", "0 W", "100 W")]
Wavelength = Annotated[float, quantity("1554.6 nm", "400 nm", "3000 nm")]
Frequency = Annotated[float, quantity("15.625 GHz", "0 Hz", "1 THz")]
FrequencyOffset = Annotated[float, quantity("1.5 GHz", "-1 THz", "1 THz")]
Duration = Annotated[float, quantity("0.5 s", "0 s", "24 h")]
Length = Annotated[float, quantity("1 km", "0 m", "10000 km")]
Loss = Annotated[float, quantity("3 dB", "0 dB", "300 dB")]
Gain = Annotated[float, quantity("20 dB", "-100 dB", "100 dB")]
Fraction = Annotated[float, quantity("0.5 %", "0 %", "100 %")]
