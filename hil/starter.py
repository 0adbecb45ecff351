"""A commented protocol and bench for a user to edit."""

import json
import re
from pathlib import Path

from hil import catalog
from hil.documents import Document
from hil.errors import InputError
from hil.json_schemas import BENCH, write_schemas
from hil.schema import suggest

SCHEMAS = "schemas"


def create(name: Path, experiment: str) -> tuple[Path, Path]:
    """Write NAME.yaml and NAME-bench.yaml, and the schemas that their first lines point to."""
    starters = catalog.shipped("starter")
    experiment = experiment.lower()
    if experiment not in starters:
        raise InputError(f"no starter for '{experiment}'; {suggest(experiment, starters)}")
    stem = re.sub(r"\.ya?ml$", "", name.name, flags=re.IGNORECASE)
    if stem in ("", ".."):
        raise InputError("give the new protocol a name, as in: hil new mine")
    protocol, bench = name.with_name(f"{stem}.yaml"), name.with_name(f"{stem}-bench.yaml")
    for path in (protocol, bench):
        if path.exists():
            raise InputError(f"{path} exists; choose another name")
    schemas = write_schemas(name.parent / SCHEMAS)
    shipped_bench = Document.read(starters[experiment]).data["bench"]
    own_bench = f"\nbench: {json.dumps(bench.name, ensure_ascii=False)}"
    for path, source, schema in (
        (protocol, starters[experiment], experiment),
        (bench, catalog.shipped("bench")[shipped_bench], BENCH),
    ):
        text = source.read_text(encoding="utf-8").replace(f"\nbench: {shipped_bench}", own_bench)
        header = f"# yaml-language-server: $schema={SCHEMAS}/{schemas[schema].name}\n"
        try:
            path.write_text(header + text, encoding="utf-8")
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
    return protocol, bench
