"""What a bench file says about the coherent link between its generator and its digitizer."""

from hil.schema import Section


class Link(Section):
    pass
