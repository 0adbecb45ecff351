"""The programmable filters, on the bare wire."""

import http.client
import json

import pytest

from hil.profile import BLOCK_ALL, BLOCKED


class Browser:
    def __init__(self, unit):
        self.connection = http.client.HTTPConnection(unit.address.removeprefix("http://"))
        unit.stack.callback(self.connection.close)

    def fetch(self, method, page, body=None):
        self.connection.request(method, f"/waveshaper/{page}", body)
        response = self.connection.getresponse()
        return response.status, response.read().decode()

    def load(self, **request):
        return json.loads(self.fetch("POST", "loadprofile", json.dumps(request))[1])["rc"]


def wsp(first, count, rest="3.00\t0.5\t1", step=1):
    return "".join(f"{(first + step * row) / 1000:.3f}\t{rest}\n" for row in range(count))


def passed(unit):
    return [band for band in unit.twin.get("profile").bands() if band.attenuation != BLOCKED]


def test_waveshaper_describes_itself_and_knows_its_pages(emulate):
    browser = Browser(emulate("waveshaper"))
    about = json.loads(browser.fetch("GET", "devinfo")[1])
    assert (about["model"], about["startfreq"], about["portcount"]) == ("1000A", 191.05, 1)
    assert "rc" not in about
    assert [browser.fetch("GET", page)[0] for page in ("loadprofile", "other")] == [405, 404]


def test_partial_uploads_accumulate_and_merge(emulate):
    unit = emulate("waveshaper", ports=4)
    browser = Browser(unit)
    uploads = [wsp(193_000, 10), wsp(193_010, 12).replace("\n", "\r\n")]
    uploads += [wsp(193_022, 10, "0\t7\t4").strip(), wsp(193_032, 10, "40.01\t0\t1")]
    assert [browser.load(type="wsp", wsp=text) for text in uploads] == [0] * 4
    assert passed(unit) == [
        (192_999.5e9, 193_021.5e9, 3.0, 0.5, 1),
        (193_021.5e9, 193_031.5e9, 0.0, pytest.approx(0.7168147), 4),
    ]
    assert "\n193.021\t3.000\t0.500000\t1\n193.022\t0.000" in browser.fetch("GET", "getprofile")[1]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (wsp(193_000, 10, "0\t0\t2"), -29),
        (wsp(193_000, 10, "0\t0\t0.5"), -29),
        (wsp(191_049, 10), -30),
        (wsp(196_470, 10), -30),
        (wsp(193_000, 10, "-1\t0\t1"), -31),
        (wsp(193_000, 10, "nan\t0\t1"), -32),
        (wsp(193_000, 10, "0\t0"), -32),
        (wsp(193_000, 10).replace("\t", " "), -32),
        (wsp(193_000, 10).replace("193.000", "193.0"), -32),
        ("", -32),
        (None, -32),
        (wsp(193_000, 10, step=2), -33),
        (wsp(193_000, 10, step=-1), -33),
        (wsp(193_000, 9), -34),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_waveshaper_refuses_a_bad_profile_whole(emulate, text, code):
    unit = emulate("waveshaper")
    assert Browser(unit).load(type="wsp", wsp=text) == code
    assert unit.twin.get("profile") == BLOCK_ALL


def test_waveshaper_shapes_count_in_terahertz(emulate):
    unit = emulate("waveshaper")
    browser = Browser(unit)
    band = {"center": 193.0, "bandwidth": 0.02, "attn": 2, "port": 1}
    assert browser.load(type="bandpass", **band) == 0
    assert passed(unit) == [(192_989.5e9, 193_010.5e9, 2.0, 0.0, 1)]
    assert (browser.load(type="bandstop", **band), len(passed(unit))) == (0, 2)
    assert browser.load(type="gaussian", **band) == 0
    assert unit.twin.get("profile").at(193.01e12).attenuation == pytest.approx(5.0103)
    assert browser.load(type="bandpass", **band | {"bandwidth": 20}) == -30
    assert (browser.load(type="transmit"), passed(unit)[0].attenuation) == (0, 0)
    assert (browser.load(type="blockall"), passed(unit)) == (0, [])


def test_wss_stages_channels_until_told_to_switch(emulate):
    unit = emulate("wss", ports=2)
    wire = unit.connect()

    def reply(command, lines):
        assert wire.ask(command) == command
        return [wire.read() for _ in range(lines)]

    assert reply("URA 1,1,3.04;3,2,0", 1) == ["OK"]
    assert reply("RRA?", 2) == ["1,1,99.9;2,1,99.9;3,1,99.9", "OK"]
    refused = ("URA 2,1,0;4,1,0", "URA 2,3,0", "URA 2,1", "*IDN?")
    assert [reply(text, 1)[0] for text in refused] == ["RER", "RER", "AER", "CER"]
    assert (passed(unit), reply("RSW", 1)) == ([], ["OK"])
    assert passed(unit) == [(192.975e12, 193.025e12, 3, 0, 1), (193.075e12, 193.125e12, 0, 0, 2)]


def test_xta50_answers_settings_too(emulate):
    unit = emulate("exfo-xta50", options={"baud": "115200", "terminator": "LF"})
    wire = unit.connect()
    asked = ("FREQ=193.1", "FWHM=0.1", "FWHM=0.01", "FREQ 193", "LAMBDA?", "FWHM_MIN?")
    assert [wire.ask(text) for text in asked] == [
        *("FREQ=193.10000", "FWHM=0.100", "ERROR", "ERROR", "LAMBDA=1552.524", "FWHM_MIN=0.050")
    ]
    (band,) = passed(unit)
    assert (band.low + band.high, band.high - band.low) == pytest.approx(
        (386.2e12, 12.4378e9), 1e-5
    )
