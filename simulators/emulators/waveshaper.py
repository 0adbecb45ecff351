"""WaveShaper 1000A and 4000A programmable filters, over HTTP."""

import json
import math
import re
from functools import lru_cache
from http import HTTPStatus
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hil.profile import BLOCKED, Profile

from .emulator import Config
from .web import HttpEmulator, Response, plain

Rows = NDArray[np.float64]  # one for each GHz: attenuation, phase and port

_BANDS = {"1000A": (191_050, 196_475), "4000A": (191_100, 196_460)}  # GHz
_DEEPEST = 40.0  # dB; any more means block
_BLOCK = (60.0, 0.0, 0.0)
_FEW_DECIMALS = re.compile(r"\n\d+(?:\.\d{0,2})?\t")
_PORT, _FREQUENCY, _ATTENUATION, _SYNTAX, _SPACING, _NARROW = range(-29, -35, -1)
_REASONS = {
    0: "OK",
    _PORT: "invalid port",
    _FREQUENCY: "invalid frequency",
    _ATTENUATION: "invalid attenuation",
    _SYNTAX: "invalid profile",
    _SPACING: "invalid frequency spacing",
    _NARROW: "band narrower than 10 GHz",
}


class WaveShaperConfig(Config):
    model: Literal["by-ports", "1000a", "4000a"] = "by-ports"
    text_field: Literal["msg", "rctext", "none"] = "msg"
    failure_status: Literal["200", "400", "500"] = "200"
    failure_codes: Literal["library", "other"] = "library"
    narrowest_rows: Literal["10", "11"] = "10"
    negative_attenuation: Literal["refused", "zero"] = "refused"
    reply_waits: bool = False
    keep_alive: bool = True


class _RefusedError(Exception):
    def __init__(self, code: int) -> None:
        self.code = code


class WaveShaperEmulator(HttpEmulator):
    config_type = WaveShaperConfig

    def configure(self) -> None:
        by_ports = "1000A" if self.part.ports == 1 else "4000A"
        self.model = by_ports if self.config.model == "by-ports" else self.config.model.upper()
        self.port_count = int(self.model[0])
        if self.part.ports > self.port_count:
            message = f"a {self.model} cannot have {self.part.ports} ports; a 4000A has 4"
            raise self.misconfigured("emulator.model", message)
        self.first, self.last = _BANDS[self.model]
        self.keeps_alive = self.config.keep_alive

    def power_on(self) -> None:
        self.rows = self._uniform(_BLOCK)

    def respond(self, method: str, path: str, body: bytes) -> Response:
        match method, path:
            case "GET", "/waveshaper/devinfo":
                return self._json(HTTPStatus.OK, 0, self._description())
            case "GET", "/waveshaper/getprofile":
                return HTTPStatus.OK, "text/plain", self._wsp()
            case "POST", "/waveshaper/loadprofile":
                return self._load(body)
            case _, "/waveshaper/devinfo" | "/waveshaper/getprofile" | "/waveshaper/loadprofile":
                return plain(HTTPStatus.METHOD_NOT_ALLOWED)
        return plain(HTTPStatus.NOT_FOUND)

    def _description(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "extmodel": "",
            "ver": self.config.firmware or "1.3.1",
            "startfreq": self.first / 1000,
            "stopfreq": self.last / 1000,
            "portcount": self.port_count,
            "ip": "127.0.0.1",
            "partno": f"EMU-{self.model}",
        }

    def _wsp(self) -> str:
        return "".join(
            f"{gigahertz / 1000:.3f}\t{attenuation:.3f}\t{phase:.6f}\t{port:.0f}\n"
            for gigahertz, (attenuation, phase, port) in enumerate(self.rows.tolist(), self.first)
        )

    def _json(self, status: HTTPStatus, code: int, fields: dict[str, Any]) -> Response:
        fields["sno"] = self.config.serial
        if self.config.text_field != "none":
            fields[self.config.text_field] = _REASONS[code]
        return status, "application/json", json.dumps(fields)

    def _load(self, body: bytes) -> Response:
        try:
            start, rows = self._requested(body)
            self._check(start, rows)
        except _RefusedError as refusal:
            code = refusal.code if self.config.failure_codes == "library" else 1
            status = HTTPStatus(int(self.config.failure_status))
            return self._json(status, refusal.code, {"rc": code})
        self.rows[start - self.first :][: len(rows)] = rows
        self.apply("profile", _profile(self.first, self.rows))
        if self.config.reply_waits:
            self.clock.sleep_until(self.busy_until)
        return self._json(HTTPStatus.OK, 0, {"rc": 0})

    def _requested(self, body: bytes) -> tuple[int, Rows]:
        """The first row's frequency in GHz, and the rows."""
        try:
            request = json.loads(body)
            match request["type"]:
                case "wsp" if isinstance(request["wsp"], str):
                    return _parse_wsp(request["wsp"])
                case "blockall":
                    return self.first, self._uniform(_BLOCK)
                case "transmit":
                    return self.first, self._uniform((0.0, 0.0, 1.0))
                case "bandpass" | "bandstop" | "gaussian":
                    return self.first, self._shape(request)
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            pass
        raise _RefusedError(_SYNTAX)

    def _uniform(self, row: tuple[float, float, float]) -> Rows:
        return np.tile(row, (self.last - self.first + 1, 1))

    def _shape(self, request: dict[str, Any]) -> Rows:
        centre, width = float(request["center"]) * 1e3, float(request["bandwidth"]) * 1e3
        if not (self.first <= centre <= self.last and width <= self.last - self.first):
            raise _RefusedError(_FREQUENCY)
        if width < 10 - 1e-9:
            raise _RefusedError(_NARROW)
        rows = self._uniform((float(request.get("attn", 0)), 0.0, float(request.get("port", 1))))
        away = np.abs(np.arange(self.first, self.last + 1) - centre) / (width / 2)
        if request["type"] == "gaussian":
            rows[:, 0] += 10 * math.log10(2) * away**2
        else:
            rows[(away <= 1 + 1e-9) == (request["type"] == "bandstop")] = _BLOCK
        return rows

    def _check(self, start: int, rows: Rows) -> None:
        attenuation, _, port = rows.T
        if not np.isfinite(rows).all():
            raise _RefusedError(_SYNTAX)
        if start < self.first or start + len(rows) - 1 > self.last:
            raise _RefusedError(_FREQUENCY)
        if attenuation.min() < 0 and self.config.negative_attenuation == "refused":
            raise _RefusedError(_ATTENUATION)
        runs = _run_starts(port[1:] != port[:-1])
        if not set(port[runs].tolist()) <= set(range(self.port_count + 1)):
            raise _RefusedError(_PORT)
        lengths = np.diff(runs, append=len(rows))
        if (lengths[port[runs] > 0] < int(self.config.narrowest_rows)).any():
            raise _RefusedError(_NARROW)


@lru_cache(maxsize=64)  # a selector is sent the same few profiles over and over
def _parse_wsp(text: str) -> tuple[int, Rows]:
    lines = text.splitlines()
    if not lines or not all(lines) or " " in text or _FEW_DECIMALS.search("\n" + text):
        raise _RefusedError(_SYNTAX)
    table = np.loadtxt(lines, delimiter="\t", comments=None, ndmin=2)
    if table.shape[1] != 4 or not (np.abs(table[:, 0]) < 1e6).all():
        raise _RefusedError(_SYNTAX)
    start = round(table[0, 0] * 1e3)
    if np.abs(table[:, 0] * 1e3 - np.arange(start, start + len(table))).max() > 1e-3:
        raise _RefusedError(_SPACING)
    return start, table[:, 1:]


def _run_starts(differs_from_previous: NDArray[np.bool_]) -> NDArray[np.intp]:
    return np.flatnonzero(np.concatenate([[True], differs_from_previous]))


def _profile(first: int, rows: Rows) -> Profile:
    """Equal neighbours merged into bands. Each row covers half a GHz to either side."""
    passed = (rows[:, 2] > 0) & (rows[:, 0] <= _DEEPEST)
    attenuation = np.where(passed, np.maximum(rows[:, 0], 0.0), BLOCKED)
    phase, port = np.where(passed, rows[:, 1], 0.0), np.where(passed, rows[:, 2], 1.0)
    runs = _run_starts(
        (attenuation[1:] != attenuation[:-1]) | (phase[1:] != phase[:-1]) | (port[1:] != port[:-1])
    )
    return Profile(
        tuple(((np.append(runs, len(rows)) + first - 0.5) * 1e9).tolist()),
        tuple(attenuation[runs].tolist()),
        tuple((phase[runs] % math.tau).tolist()),
        tuple(port[runs].astype(int).tolist()),
    )
