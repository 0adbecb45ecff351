"""Ways in which a true bench can differ from its file."""

import numpy as np

UNMODELLED = {f"instruments.{name}.attenuation_error": "0.1 dB" for name in ("encoder", "selector")}

# name: (the truth, the part at fault)
FAULTS = {
    "1 dB more in the fibre": ({"fiber.coupling_loss": "1 dB"}, "fiber"),
    "1 dB more in the modulator": ({"instruments.modulator.loss": "4 dB"}, "modulator"),
    "laser 3 GHz off": ({"instruments.laser.offset": "3 GHz"}, "laser"),
    "encoder 3 GHz off": ({"instruments.encoder.offset": "-3 GHz"}, "encoder"),
    "Vπ up 10 %": ({"instruments.modulator.efficiency": "90.9 %"}, "modulator"),
    "stuck port": ({"instruments.selector.stuck_port": "3"}, "selector"),
    "slow selector": ({"instruments.selector.settle": "0.9 s"}, "selector"),
    "slow encoder": ({"instruments.encoder.settle": "0.9 s"}, "encoder"),
    "poor extinction": ({"instruments.selector.extinction": "35 dB"}, "selector"),
    "noisy detector": ({"instruments.detector.noise": "1 nW"}, "detector"),
    "stray light": ({"instruments.detector.dark": "10 nW"}, "detector"),
    "fast drift": ({"instruments.detector.drift": "3 %/min"}, "detector"),
}

# For reservoir-lab: the truth, the check that must fail, and a part that it must name.
LOOP_FAULTS = [
    ({"reservoir.gain": "0.4 V"}, "height of the fringe", "laser"),
    ({"reservoir.phase": 0.2}, "bias", "modulator"),
    ({"reservoir.v_pi": "1.32 V"}, "half-wave voltage", "modulator"),
    ({"reservoir.delay": "1.575 us"}, "delay of the loop", "loop"),
    ({"reservoir.feedback": 0}, "feedback", "loop"),
    ({"reservoir.response": "1.8 us"}, "response time", "photodiode"),
    ({"reservoir.dark": "30 mV"}, "level at rest", "photodiode"),
    ({"instruments.digitizer.noise": "3 mV"}, "noise", "digitizer"),
    ({"reservoir.bias_drift": "3 mV/s"}, "bias drift in 10 s", "modulator"),
    ({"reservoir.fade": "15 %/min"}, "light drift in 10 s", "laser"),
]


def random_truth(seed):
    """The changes to comb-lab, and the Vπ, β2 and effective γ that a calibration should find."""
    uniform = np.random.default_rng(seed).uniform
    v_pi, gamma, beta2 = np.array([4.0, 1.2, -23.0]) * uniform(0.8, 1.2, 3)
    coupling = uniform(0, 2)
    truth = UNMODELLED | {
        "instruments.modulator.efficiency": f"{400 / v_pi} %",
        "fiber.gamma": f"{gamma} /(W km)",
        "fiber.beta2": f"{beta2} ps^2/km",
        "fiber.coupling_loss": f"{coupling} dB",
        "attenuator.loss": f"{15 + uniform(-2, 2)} dB",
    }
    for name in ("laser", "encoder", "selector"):
        truth[f"instruments.{name}.offset"] = f"{uniform(-4, 4)} GHz"
    for name, loss in (("modulator", 3), ("encoder", 5), ("selector", 5)):
        truth[f"instruments.{name}.loss"] = f"{loss + uniform(-2, 2)} dB"
    return truth, {"v_pi": v_pi, "beta2": beta2, "gamma": gamma * 10 ** (-coupling / 10)}
