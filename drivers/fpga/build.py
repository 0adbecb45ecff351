"""From the gateware to Verilog, and to a bitstream for the ULX3S, with the YoWASP tools."""

import json
import subprocess
import sys
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from amaranth import ClockDomain, Module, Signal
from amaranth.back import rtlil

from hil.errors import HilError, InputError
from hil.units import format_quantity

from .gateware import FirGateware

BOARD_CLOCK = 25_000_000
MIN_CYCLES = 8  # of a bit; with fewer, the receiver samples too far from its middle
DEVICES = {"12F": "--12k", "25F": "--25k", "45F": "--45k", "85F": "--85k"}
# The board's ESP32 replaces the bitstream if its GPIO0 stays low. That pin is L2 up to revision
# 3.0, and F1 from 3.1 on.
_PINS = {"clk": "G2", "rx": "M1", "tx": "L4", "high[0]": "L2", "high[1]": "F1"}
_RESOURCES = {
    "TRELLIS_COMB": "LUTs",
    "TRELLIS_FF": "flip-flops",
    "DP16KD": "block RAMs",
    "MULT18X18D": "multipliers",
}
_PACKAGES = {"yosys": "yosys", "nextpnr_ecp5": "nextpnr_ecp5", "ecppack": "nextpnr_ecp5"}


class Built(NamedTuple):
    bitstream: bytes
    resources: dict[str, int]
    max_clock: float  # Hz


def verilog(baud: int, clock: int, high_pins: int = 0) -> str:
    """The module `fir_bank(clk, rx, tx)`. It has no reset, but initial register values."""
    if clock < MIN_CYCLES * baud:
        least = format_quantity(MIN_CYCLES * baud, "Hz")
        raise InputError(f"{baud} baud needs a clock of at least {least}; lower the baud rate")
    top = Module()
    top.domains.sync = domain = ClockDomain(reset_less=True)
    top.submodules.bank = bank = FirGateware(Fraction(clock, baud))
    ports = [domain.clk, bank.rx, bank.tx]
    if high_pins:
        ports.append(high := Signal(high_pins))
        top.d.comb += high.eq(-1)
    netlist = rtlil.convert(top, "fir_bank", ports=ports, emit_src=False)
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "bank.il").write_text(netlist, "ascii")
        # No word of memory counts before it is written, and initial values take minutes to read.
        tidy = "delete t:$meminit_v2; proc -norom; opt_clean; memory_collect"
        run_tool(folder, "yosys", "-q", "-p", f"read_rtlil bank.il; {tidy}; write_verilog bank.v")
        return (folder / "bank.v").read_text("ascii")


def bitstream(baud: int, device: str, progress: Callable[[str], None]) -> Built:
    """Raises if the design does not meet timing at the board's clock."""
    if device not in DEVICES:
        raise InputError(f"no ULX3S has the FPGA '{device}'; choose from: {', '.join(DEVICES)}")
    constraints = [f'FREQUENCY PORT "clk" {BOARD_CLOCK / 1e6} MHZ;']
    for port, site in _PINS.items():
        pull = "NONE" if port == "clk" else "UP"
        constraints.append(f'LOCATE COMP "{port}" SITE "{site}";')
        constraints.append(f'IOBUF PORT "{port}" IO_TYPE=LVCMOS33 PULLMODE={pull};')
    with TemporaryDirectory() as name:
        folder = Path(name)
        progress("Synthesizing. The tools' first start takes minutes.")
        (folder / "bank.v").write_text(verilog(baud, BOARD_CLOCK, high_pins=2), "ascii")
        (folder / "bank.lpf").write_text("\n".join(constraints) + "\n", "ascii")
        run_tool(folder, "yosys", "-q", "-p", "synth_ecp5 -top fir_bank -json bank.json", "bank.v")
        progress("Placing and routing.")
        chip = f"{DEVICES[device]} --package CABGA381 --speed 6"
        files = "--json bank.json --lpf bank.lpf --textcfg bank.cfg --report report.json"
        run_tool(folder, "nextpnr_ecp5", *f"-q --seed 1 {chip} {files}".split())
        run_tool(folder, "ecppack", "--compress", "bank.cfg", "bank.bit")
        report = json.loads((folder / "report.json").read_text("utf-8"))
        (timing,) = report["fmax"].values()
        used = {label: report["utilization"][cell]["used"] for cell, label in _RESOURCES.items()}
        return Built((folder / "bank.bit").read_bytes(), used, timing["achieved"] * 1e6)


def run_tool(folder: Path, tool: str, *arguments: str) -> None:
    """The tools see the file system through a sandbox, so they get names within `folder`."""
    call = (
        f"import sys, yowasp_{_PACKAGES[tool]} as tools; sys.exit(tools.run_{tool}(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", call, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise HilError(f"{tool} failed:\n{(done.stdout + done.stderr).strip()[-2000:]}")
