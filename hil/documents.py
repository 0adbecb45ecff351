"""YAML files that remember where each value came from, so that an error can say where to look."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from hil.errors import InputError
from hil.schema import MisplacedError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000  # counted after aliases are expanded

KeyPath = tuple[str, ...]
Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Document:
    """The content of a protocol or bench. Scalars stay text until a schema gives them a type."""

    name: str
    data: dict[str, Any]
    origins: dict[KeyPath, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            if path.stat().st_size > MAX_BYTES:
                raise InputError(f"{path}: larger than the limit of {MAX_BYTES:,} bytes")
            text = path.read_text(encoding="utf-8-sig")
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
        reader = _Reader(str(path))
        data = reader.parse(text)
        if not isinstance(data, dict):
            raise InputError(f"{path}, line 1: expected 'key: value' lines")
        return cls(str(path), data, reader.origins)

    def with_values(
        self, values: Mapping[str, object], label: str = "--set ", literal: bool = False
    ) -> "Document":
        """A copy with each dotted key replaced. Unless `literal`, text is read as YAML."""
        data, origins = dict(self.data), dict(self.origins)
        for key, value in values.items():
            path, origin = tuple(key.split(".")), f"{label}{key}"
            section = data
            for depth, part in enumerate(path[:-1], start=1):
                if section.get(part) is None:
                    section[part] = {}
                    origins[path[:depth]] = origin
                if not isinstance(section[part], dict):
                    raise InputError(f"{origin}: '{part}' is a single value, with no keys under it")
                section[part] = dict(section[part])  # documents share what they do not change
                section = section[part]
            if isinstance(value, str) and not literal:
                value = _Reader(origin).parse(value)
            section[path[-1]] = str(value) if isinstance(value, Path) else value
            origins = {at: text for at, text in origins.items() if at[: len(path)] != path}
            origins[path] = origin
        return Document(self.name, data, origins)

    def section(self, key: str) -> "Document":
        """The mapping under a top-level key, as a document of its own."""
        origins = {at[1:]: origin for at, origin in self.origins.items() if at[:1] == (key,)}
        return Document(self.name, self.data[key], origins)

    def over(self, base: "Document") -> "Document":
        """This document, with whatever it leaves out taken from `base`."""
        return Document(self.name, _merge(base.data, self.data), base.origins | self.origins)

    def origin(self, path: KeyPath) -> str:
        known = (path[:depth] for depth in range(len(path), -1, -1))
        return next((self.origins[at] for at in known if at in self.origins), self.name)

    def is_option(self, path: KeyPath) -> bool:
        return self.origin(path).startswith("--")

    def describe(self, path: KeyPath, message: str) -> str:
        """`message`, prefixed with the place where the value at `path` was written."""
        origin, key = self.origin(path), ".".join(path)
        return f"{origin}: {message}" if origin.endswith(key) else f"{origin}: {key}: {message}"

    def error(self, key: str, message: str) -> InputError:
        return InputError(self.describe(tuple(key.split(".")), message))

    def validate(self, model: type[Model]) -> Model:
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            problems = [self.describe(path, text) for path, text in explain(error)]
            raise InputError("\n".join(problems)) from None

    def write(self, path: Path, header: str = "") -> None:
        """The file appears whole or not at all."""
        text = yaml.dump(self.data, Dumper=_PlainDumper, sort_keys=False, allow_unicode=True)
        draft = path.with_name(f".{path.name}.draft")
        try:
            draft.write_text(header + text, encoding="utf-8")
            draft.replace(path)
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def require_replaceable(path: Path, header: str) -> None:
    """Refuse to write over any file but an earlier one with the same header."""
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: cannot be written; name a file in a folder that exists")
    content = path.read_bytes() if path.exists() else b""
    if content and not content.startswith(header.strip().encode()):
        raise InputError(f"{path} exists and is not from this command; name another file")


def _merge(base: Any, top: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(top, dict)):
        return top
    return base | {key: _merge(base.get(key), value) for key, value in top.items()}


def explain(error: ValidationError) -> Iterator[tuple[KeyPath, str]]:
    """Each of a schema's complaints, as the key to blame and a sentence."""
    for problem in error.errors(include_url=False):
        path = tuple(str(part) for part in problem["loc"])
        cause = problem.get("ctx", {}).get("error")
        if isinstance(cause, MisplacedError):
            yield path + cause.path, str(cause)
        elif cause is not None:
            yield path, str(cause)
        elif problem["type"] == "missing":
            yield path, "this key is required; add it"
        elif problem["type"] in ("model_type", "dict_type"):
            yield path, "expected 'key: value' entries here"
        else:
            wanted = problem["msg"].removeprefix("Input ").split(", unable")[0]
            yield path, f"{wanted}, not {problem['input']!r}"


class _PlainDumper(yaml.SafeDumper):
    """Writes `1.0` and `false` without quotes, as they were read."""

    yaml_implicit_resolvers = {
        first: [entry for entry in entries if entry[0].endswith(":null")]
        for first, entries in yaml.SafeDumper.yaml_implicit_resolvers.items()
    }


for _kind in (bool, int, float):
    _PlainDumper.add_representer(
        _kind, lambda dumper, value: dumper.represent_str(str(value).lower())
    )


class _Reader:
    """Builds plain data from YAML's node graph, within the limits and with no repeated key."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.origins: dict[KeyPath, str] = {}
        self.values = 0

    def parse(self, text: str) -> Any:
        try:
            root = yaml.compose(text, Loader=yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            place = self._place(error.problem_mark)
            fix = "indent with spaces, close brackets and put a space after each colon"
            raise InputError(f"{place}: not valid YAML ({error.problem}); {fix}") from None
        except yaml.YAMLError:
            raise InputError(f"{self.name}: holds control characters; save it as UTF-8") from None
        except RecursionError:
            raise InputError(f"{self.name}: nested deeper than {MAX_DEPTH} levels") from None
        return None if root is None else self._convert(root, ())

    def _place(self, mark: Any) -> str:
        return f"{self.name}, line {mark.line + 1}"

    def _convert(self, node: yaml.Node, path: KeyPath) -> Any:
        place = self._place(node.start_mark)
        self.origins.setdefault(path, place)
        self.values += 1
        if len(path) > MAX_DEPTH:
            raise InputError(f"{place}: nested deeper than {MAX_DEPTH} levels")
        if self.values > MAX_VALUES:
            raise InputError(f"{place}: more than {MAX_VALUES:,} values, counting aliases")
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*path, str(i))) for i, item in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, place = key_node.value, self._place(key_node.start_mark)
            if not isinstance(key, str):
                raise InputError(f"{place}: a key must be a plain word")
            if key in mapping:
                first = self.origins[*path, key].removeprefix(f"{self.name}, ")
                raise InputError(f"{place}: duplicate key '{key}' (also on {first}); keep one")
            self.origins[*path, key] = place
            mapping[key] = self._convert(value_node, (*path, key))
        return mapping
