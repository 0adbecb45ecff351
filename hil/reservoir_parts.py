"""What a bench file says about the reservoir between its generator and its digitizer."""

from hil.schema import Section


class Reservoir(Section):
    pass
