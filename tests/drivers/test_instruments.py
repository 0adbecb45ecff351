"""What is particular to each instrument."""

import json

import pytest

from hil.errors import InputError, InstrumentError, LinkError
from hil.profile import BLOCK_ALL, BLOCKED, PASS_ALL, Profile

from .rig import CARRIER, MASKS, SPACING, WAVELENGTH, Wiretap, build, comb, emulated, line
from .servers import serving


@pytest.mark.parametrize(
    ("name", "setting", "value", "exchange"),
    [
        (
            "santec-tsl570",
            "wavelength",
            WAVELENGTH,
            b":SYST:COMM:COD?\r:WAV:MIN?\r:WAV:MAX?\r:WAV 1554.6000\r:SYST:ERR?\r*OPC?\r:WAV?\r",
        ),
        ("keysight-laser", "emission", False, b":SOUR0:POW:STAT 0\n:SYST:ERR?\n:SOUR0:POW:STAT?\n"),
        (
            "synthesizer",
            "depth",
            1.0,  # 4 V / π across 50 Ω is 12.0982 dBm, less 20 dB of gain
            b":POW -7.9018 DBM\n:SYST:ERR?\n*OPC?\n:POW?\n:STAT:QUES:COND?\n",
        ),
        ("amonics", "enabled", False, b":DRIV:MCTRL 0\r\n:DRIV:MCTRL?\r\n:DRIV:MCTRL?\r\n"),
        ("itla", "emission", False, bytes.fromhex("01320000 10320000")),
    ],
)
def test_the_exact_exchange(name, setting, value, exchange):
    with emulated(name) as rig:
        rig.driver.set(setting, value)
        tap = Wiretap(rig.driver)
        rig.driver.set(setting, value)
    assert b"".join(tap.written) == exchange


@pytest.mark.parametrize(
    ("name", "variant", "setting", "value", "words"),
    [
        ("santec-tsl570", {"band": "1500-1630"}, "wavelength", 1490e-9, "use 1500 nm to 1630 nm"),
        ("santec-tsl570", {"interlock": True}, "emission", True, "close the interlock"),
        ("keysight-laser", {}, "power", 1.0, "cannot take a power of 1 W"),
        ("itla", {}, "wavelength", 1310e-9, "cannot take a wavelength of 1310 nm"),
        ("synthesizer", {"top_frequency": "13 GHz"}, "frequency", SPACING, "this unit's range"),
        ("synthesizer", {"model": "smb100a"}, "frequency", 50e9, "-222"),
        ("synthesizer", {"unlevelled": True}, "output", True, "cannot hold its level"),
        ("amonics", {"interlock": True}, "enabled", True, "close its interlock"),
        ("amonics", {}, "power", 3.0, "use 0 W to 2 W"),
        ("waveshaper", {}, "profile", Profile.slots(200e12, SPACING, [0.0]), "covers only"),
        ("exfo-xta50", {}, "profile", Profile.slots(CARRIER, 1e9, [0.0]), "cannot pass a band"),
    ],
)
def test_what_a_unit_cannot_do_is_a_lasting_error(name, variant, setting, value, words):
    with emulated(name, emulator=variant) as rig, pytest.raises(InstrumentError) as caught:
        rig.driver.set(setting, value)
    assert not isinstance(caught.value, LinkError)
    assert str(caught.value).startswith(f"{rig.driver.name}: ")
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("name", "profile", "words"),
    [
        ("waveshaper", Profile.slots(CARRIER, 8e9, [0.0]), "at least 10 GHz"),
        ("waveshaper", Profile.slots(CARRIER, 8e9, [0.0, 3.0]), None),
        ("waveshaper", Profile.slots(CARRIER, 8e9, [0.0, 3.0], port=(1, 2)), "at least 10 GHz"),
        ("wss", Profile.slots(CARRIER + 5e9, SPACING, [0.0]), "off the WSS's channel plan"),
        ("wss", line(21), "off the WSS's channel plan"),
        ("wss", comb([0.0], phase=[1.0]), "sets a phase"),
        ("wss", comb([0.0, 3.0], outside=0.0), None),
        ("exfo-xta50", comb([0.0] * 3), "exactly one band"),
        ("exfo-xta50", BLOCK_ALL, "exactly one band"),
        ("exfo-xta50", comb([3.0]), "sets an attenuation"),
        ("exfo-xta50", comb([BLOCKED, 0.0]), None),
        ("yokogawa-aq6370", PASS_ALL, "must block all outside"),
    ],
)
def test_impossible_profiles_are_refused_with_no_address(name, profile, words):
    reason = build(name).refusal("profile", profile)
    assert reason is None if words is None else words in reason


@pytest.mark.parametrize(
    ("name", "hand"),
    [
        ("santec-tsl570", ":SYST:COMM:COD 1"),
        ("santec-tsl570", ":POW:UNIT 1"),
        ("keysight-laser", ":SOUR0:POW:UNIT 1"),
    ],
)
def test_set_points_survive_a_change_of_unit(name, hand):
    with emulated(name) as rig:
        driver = rig.driver
        driver.set("power", 2e-3)
        before = driver.get("power"), driver.get("wavelength")
        driver.command(hand)
        assert (driver.get("power"), driver.get("wavelength")) == before
        driver.command(hand)
        driver.set("power", 4e-3)
        assert rig.holds("power", 4e-3)


def test_readings_taken_in_dbm_are_not_handed_over():
    with emulated("thorlabs-pm100") as rig:
        expected = rig.shine(1e-3)
        rig.driver.trigger()
        rig.driver.command(":SENS:POW:UNIT DBM")
        rig.driver.trigger()
        with pytest.raises(LinkError, match="changed while measuring"):
            rig.driver.fetch()
        assert rig.driver.measure() == pytest.approx(expected, rel=1e-4)


def test_the_n774x_averages_its_ports_together():
    with emulated("keysight-n774x") as rig:
        rig.driver.set("averaging", 1.0)
        start = rig.driver.clock.now()
        rig.driver.measure()
        assert rig.driver.clock.now() - start == pytest.approx(1.0, abs=0.1)


@pytest.mark.parametrize("port", [1, 3])
def test_a_change_to_any_one_port_of_the_n774x_shows(port):
    with emulated("keysight-n774x") as rig:
        rig.driver.set("averaging", 0.1)
        before = rig.driver.get("averaging")
        rig.driver.command(f":SENS{port}:POW:ATIM 0.2")
        assert rig.driver.get("averaging") != before


def test_a_meter_must_have_its_sensor_and_the_bench_s_ports():
    with pytest.raises(InputError, match="set its ports to 1"):
        build("thorlabs-pm100", ports=2)
    with (
        emulated("thorlabs-pm100", connect=False, emulator={"sensor": False}) as rig,
        pytest.raises(InstrumentError, match="plug its head in"),
    ):
        rig.driver.connect()


@pytest.mark.parametrize("resolution", ["0.02 nm", "0.05 nm"])
def test_the_analyser_s_band_powers_do_not_depend_on_its_resolution(resolution):
    with emulated("yokogawa-aq6370", options={"resolution": resolution}) as rig:
        rig.shine(1e-3)
        rig.driver.set("profile", Profile.slots(CARRIER, 15 * SPACING, [0.0], port=[2]))
        assert rig.driver.measure() == pytest.approx([0.0, 1e-3, 0.0, 0.0], rel=1e-3)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("keysight-laser", {"password": "0042"}),
        ("yokogawa-aq6370", {"user": "lab", "password": "0042"}),
    ],
)
def test_a_password_is_written_only_as_a_secret(name, options):
    with emulated(name, connect=False, options=options) as rig:
        tap = Wiretap(rig.driver)
        rig.driver.connect()
        if name == "keysight-laser":
            rig.driver.set("emission", True)
    assert b"0042" in b"".join(tap.secrets)
    assert b"0042" not in b"".join(tap.written)


def test_a_wrong_password_is_not_repeated_in_the_message():
    with emulated("keysight-laser", connect=False) as rig:
        driver = build(
            "keysight-laser", address=rig.driver.part.address, options={"password": "77x"}
        )
        with pytest.raises(InstrumentError, match=r"options\.password") as caught:
            driver.set("emission", True)
        driver.close()
    assert "77x" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("keysight-laser", {"password": "1;*RST"}),
        ("keysight-laser", {"password": "1234\n"}),
        ("yokogawa-aq6370", {"user": 'a";*RST'}),
        ("yokogawa-aq6370", {"password": "a\r\n*RST"}),
    ],
)
def test_text_that_would_become_a_command_is_refused(name, options):
    with pytest.raises(ValueError, match="may hold only"):
        build(name, options=options)


@pytest.mark.parametrize("stray", [1, 2, 3])
def test_the_itla_finds_the_start_of_a_frame_again(stray):
    with emulated("itla") as rig:
        rig.driver.link.transport.write(bytes(stray), 1.0)
        rig.driver.connect()
        rig.driver.set("power", 10e-3)
        assert rig.holds("power", 10e-3)


def uploaded_rows(driver, profile):
    tap = Wiretap(driver)
    driver.set("profile", profile)
    (load,) = (data for data in tap.written if data.startswith(b"POST"))
    return json.loads(load.partition(b"\r\n\r\n")[2])["wsp"].count("\n")


def test_the_waveshaper_uploads_only_changes_and_only_on_an_unbroken_connection():
    with emulated("waveshaper", options={"read_back": True}) as rig:
        driver = rig.driver
        whole = uploaded_rows(driver, MASKS[0])
        assert whole > 5000
        assert uploaded_rows(driver, MASKS[1]) < 120
        driver.connect()
        assert uploaded_rows(driver, MASKS[0]) == whole
        rig.emulator.reboot()
        with pytest.raises(LinkError):
            driver.set("profile", MASKS[1])
        assert uploaded_rows(driver, MASKS[1]) == whole
    with emulated("waveshaper", emulator={"keep_alive": False}) as rig:
        assert [uploaded_rows(rig.driver, mask) for mask in MASKS] == [whole, whole]


def test_a_waveshaper_that_keeps_dropping_its_connection_gets_a_new_one_each_time():
    with emulated("waveshaper") as rig:
        faults = 0
        for mask in MASKS * 4:
            rig.emulator.reboot()
            try:
                rig.driver.set("profile", mask)
            except LinkError:
                faults += 1
                rig.driver.connect()
        assert faults == 2
        assert rig.holds("profile", MASKS[1])


def web_server(response):
    def converse(reader, send):
        while reader.readline().strip():
            pass
        send(response)

    return serving(converse)


INFO = b'{"model":"1000A","sno":"7","ver":"1","startfreq":191.05,"stopfreq":196.475,"portcount":1}'


@pytest.mark.parametrize(
    "response",
    [
        b"HTTP/1.0 200 OK\r\n\r\n" + INFO,
        b"HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
        b"a\r\n%s\r\n%x\r\n%s\r\n0\r\n\r\n" % (INFO[:10], len(INFO) - 10, INFO[10:]),
    ],
)
def test_a_body_may_end_with_the_connection_or_come_in_chunks(response):
    with web_server(response) as port:
        assert build("waveshaper", address=f"http://127.0.0.1:{port}").connect().serial == "7"


def test_a_redirect_is_not_followed():
    with web_server(b"HTTP/1.0 302 Found\r\nLocation: /login\r\n\r\n") as port:
        driver = build("waveshaper", address=f"http://127.0.0.1:{port}")
        with pytest.raises(InstrumentError, match=r"HTTP 302.*which is no WaveShaper"):
            driver.connect()


def test_a_waveshaper_must_have_the_bench_s_ports():
    with emulated("waveshaper", connect=False) as rig:
        driver = build("waveshaper", address=rig.driver.part.address, ports=4)
        with pytest.raises(InstrumentError, match="set its ports to 1"):
            driver.connect()
