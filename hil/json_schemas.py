"""JSON Schemas, with which an editor checks and completes protocol and bench files."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, create_model

from hil import catalog
from hil.bench import PLACES, Bench
from hil.errors import InputError
from hil.roles import ROLES
from hil.schema import Section

BENCH = "bench"


def write_schemas(folder: Path) -> dict[str, Path]:
    """One for benches, and one for the protocols of each installed experiment."""
    schemas = {BENCH: _bench_schema()}
    for name in catalog.plugins("experiment"):
        schemas[name] = _schema(catalog.load_plugin("experiment", name).protocol_type)
    paths = {name: folder / f"{name}.schema.json" for name in schemas}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, schema in schemas.items():
            paths[name].write_text(json.dumps(schema, indent=1) + "\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    return paths


def _bench_schema() -> dict[str, Any]:
    places: dict[str, Any] = {}
    for place, roles in PLACES.items():
        kinds: Any = None
        for role in roles:
            kinds = ROLES[role].part_type | kinds
        places[place] = (kinds, None)
    instruments = create_model("Instruments", __base__=Section, **places)
    model = create_model("Bench", __base__=Bench, base=(str, None), instruments=(instruments, None))
    # Any key may come from the bench that `base` names.
    return _schema(model, without=("required",))


def _schema(model: type[BaseModel], without: tuple[str, ...] = ()) -> dict[str, Any]:
    schema = model.model_json_schema()
    for section in (schema, *schema.get("$defs", {}).values()):
        for key in without:
            section.pop(key, None)
        for entry in section.get("properties", {}).values():
            entry.pop("default", None)  # in SI, where a file needs a unit
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
