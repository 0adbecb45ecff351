import hil
from hil.units import dbm

WAVELENGTH, SPACING = 1554.6e-9, 15.625e9

with hil.open("comb-lab", backend="emulated") as bench:
    print(bench.identities["laser"])
    bench.modulator.set(frequency=SPACING, depth=1.0, output=True)
    bench.encoder.set(profile=hil.Profile(outside=0.0))  # pass everything
    bench.detector.set(wavelength=WAVELENGTH)
    bench.laser.set(wavelength="1554.6 nm", power="12 dBm", emission=True)
    bench.set({"amplifier.power": "100 mW", "amplifier.enabled": True})

    carrier = bench.bench.carrier_on("selector", WAVELENGTH)
    for line in (-1, 0, 1):
        bench.selector.set(profile=hil.Profile.slots(carrier + line * SPACING, SPACING, [0.0]))
        print(f"line {line:+}: {dbm(bench.detector.read()[0]):.1f} dBm")
