"""A driver for an imaginary SCPI power meter, to copy and adapt."""

from typing import ClassVar

from hil.drivers.scpi import MIN_MAX, NM, SI, Number, ScpiPowerMeter
from hil.schema import Section


class Options(Section):
    """What the bench file may say under `options`."""

    head: int = 1


class AcmeMeter(ScpiPowerMeter):
    expected = "Acme OPM-1"  # named in error messages
    models = "OPM-1"  # must match the second field of *IDN?
    options_type = Options

    # Each setting is sent, checked against the error queue and read back.
    commands: ClassVar = {
        "wavelength": Number(":HEAD{head}:WAV", NM, tolerance=0.01, limits=MIN_MAX),
        "averaging": Number(":HEAD{head}:TIME", SI, tolerance=1e-4),
    }

    def ranges(self):
        """Checked when a run is planned, before any instrument is touched."""
        return {"averaging": (1e-3, 10.0)}

    def measure(self):
        """One power in W for each port. `power` turns over-range into an error."""
        reply = self.link.ask(f":HEAD{self.options.head}:POW?", extra=self.reading_time())
        return [self.power(reply)]
