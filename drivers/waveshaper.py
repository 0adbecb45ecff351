"""Finisar, II-VI or Coherent WaveShaper 1000A and 4000A, over HTTP."""

import json
import math
from contextlib import suppress
from typing import Any

from hil.errors import LinkError
from hil.profile import Profile
from hil.roles import Identity, SpectralFilter
from hil.schema import Section

from . import wsp
from .base import Driver
from .http_client import Response, request

_ANY_BAND = range(1_000_000)  # GHz
_MOST_ROWS = 50_000
_DROPS_TOLERATED = 2  # after these, the unit is taken to be one that drops idle connections
_NOT_THE_JSON_EXPECTED = (ValueError, KeyError, TypeError, OverflowError, RecursionError)


class Options(Section):
    keep_alive: bool = True  # false for a unit that drops idle connections
    read_back: bool = False  # list all rows after every load, not just a connection's first


class WaveShaper(Driver, SpectralFilter):
    expected = "WaveShaper 1000A or 4000A"
    address_example = "http://<host>"
    over_http = True
    options_type = Options
    _band = range(0)
    _proved = False
    _drops = 0

    def identify(self) -> Identity:
        self._proved = False
        described = self.link.steady("devinfo", self._describe)
        if isinstance(described, str):
            raise self.impostor(described)
        identity, self._band, ports = described
        if self.part.ports > ports:
            raise self.error(f"has only {ports} output port(s)", f"set its ports to {ports}")
        return identity

    def refusal(self, setting: str, value: Profile) -> str | None:
        for run in wsp.runs(wsp.stretches(value, _ANY_BAND)):
            if len(run) < wsp.NARROWEST:
                return (
                    f"sends only {len(run)} GHz to a port at {run.start / 1e3:.3f} THz;"
                    f" a WaveShaper needs at least {wsp.NARROWEST} GHz"
                )
        return None

    def set_profile(self, profile: Profile) -> None:
        link = self.link
        if not link.is_open:
            with link.exchange():  # the greeting tells the band
                pass
        self._require_in_band(profile)
        table = wsp.stretches(profile, self._band)
        # Only an unbroken connection shows that the unit has not rebooted since the last load.
        loaded = link.memory.pop("loaded", None)
        self._load(wsp.encode(table, wsp.changed(loaded, table) if loaded else self._band))
        if self.options.read_back or not self._proved:
            self._read_back(table)
        if "hung up" not in link.memory:
            link.memory["loaded"] = table

    def _describe(self) -> tuple[Identity, range, int] | str:
        """Identity, rows and number of ports; or what came instead."""
        response = self._request("devinfo")
        with suppress(*_NOT_THE_JSON_EXPECTED):
            info = json.loads(response.body)
            start, stop = (round(float(info[key]) * 1e3, 3) for key in ("startfreq", "stopfreq"))
            band = range(math.ceil(start), math.floor(stop) + 1)
            identity = Identity("Finisar", *(str(info[key]) for key in ("model", "sno", "ver")))
            if 0 < len(band) < _MOST_ROWS:
                return identity, band, int(info["portcount"])
        return f"HTTP {response.status} {response.body[:60].decode('latin-1')}"

    def _require_in_band(self, profile: Profile) -> None:
        low, high = self._band[0], self._band[-1]
        if profile.edges and (profile.edges[0] < low * 1e9 or profile.edges[-1] > high * 1e9):
            lit = wsp.runs(wsp.stretches(profile._replace(outside=math.inf), _ANY_BAND))
            if lit and (lit[0][0] < low or lit[-1][-1] > high):
                raise self.error(
                    f"covers only {low / 1e3:.3f} to {high / 1e3:.3f} THz",
                    "move the laser's wavelength so that every line lies in that band",
                )

    def _load(self, text: str) -> None:
        response = self._request("loadprofile", json.dumps({"type": "wsp", "wsp": text}).encode())
        try:
            reply: Any = json.loads(response.body)
            code = int(reply["rc"])
        except _NOT_THE_JSON_EXPECTED:
            raise self.link.nonsense(b"HTTP %d %s" % response) from None
        problem = None
        if code or response.status != 200:
            reason = str(reply.get("msg") or reply.get("rctext") or "")[:80]
            problem = f"refused the profile (HTTP {response.status}, code {code} {reason!a})"
        self.link.require("load", problem, "keep bands over 10 GHz wide and inside its range")

    def _read_back(self, table: list[wsp.Stretch]) -> None:
        response = self._request("getprofile")
        try:
            frequency = wsp.first_difference(table, response.body.decode("ascii"))
        except ValueError:
            raise self.link.nonsense(response.body) from None
        problem = f"departs from the profile sent at {frequency} GHz" if frequency else None
        self.link.require("listing", problem, "close any other program that controls it")
        self._proved = True

    def _request(self, page: str, body: bytes | None = None) -> Response:
        keep_alive = self.options.keep_alive and self._drops < _DROPS_TOLERATED
        reused = self.link.is_open
        try:
            return request(self.link, f"/waveshaper/{page}", body, keep_alive)
        except LinkError as error:
            self._drops += reused and isinstance(error.__cause__, ConnectionError)
            raise
