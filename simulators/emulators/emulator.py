"""What all emulators share: a twin behind them, a configuration, framing and faults."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, get_args, get_origin

from pydantic import BeforeValidator, Field, ValidationError

from hil.documents import explain
from hil.errors import InputError
from hil.schema import Fraction, Section

from ..instruments import Simulated
from ..light_path import POWER_ON
from .faults import FAULTS, Faults, check_kind
from .timing import RackClock


def _fault_kinds(value: Any) -> list[str]:
    words = value.replace(",", " ").split() if isinstance(value, str) else value
    if not words or not isinstance(words, list | tuple):
        raise ValueError(f"name at least one of: {', '.join(FAULTS)}")
    return [check_kind(str(word).lower()) for word in words]


Baud = Annotated[int, Field(gt=0)]
Label = Annotated[str, Field(pattern=r"^[A-Za-z0-9 ._/-]{1,40}$")]


class Config(Section):
    """The `emulator:` mapping of a part."""

    mishaps: ClassVar[tuple[str, ...]] = ()  # keys that make a unit which a driver should refuse

    serial: Annotated[str, Field(pattern=r"^EMU[A-Za-z0-9_-]{0,20}$")] = "EMU00001"
    firmware: Label | None = None
    fault_rate: Fraction = 0.0
    fault_kinds: Annotated[tuple[str, ...], BeforeValidator(_fault_kinds)] = FAULTS


@dataclass(eq=False)
class Session:
    """One client's connection."""

    stage: str = ""  # how far its login has come
    ended: bool = False  # the instrument hangs up after the present reply


class Emulator(ABC):
    """Turns requests into replies. Servers call it with the rack's lock held."""

    config_type: ClassVar[type[Config]] = Config
    transport: ClassVar[Literal["socket", "serial", "http"]] = "socket"
    max_request: ClassVar[int] = 16_384
    terminator = b"\n"
    baud = 9600

    def __init__(self, twin: Simulated, clock: RackClock) -> None:
        self.name, self.twin, self.clock = twin.name, twin, clock
        self.part = twin.path.bench.instruments[twin.name]
        self.config: Any = self._validate(self.config_type, "emulator", self.part.emulator)
        self.faults = Faults(
            f"{twin.path.seed} {self.name}", self.config.fault_rate, self.config.fault_kinds
        )
        self.dead = False
        self.hang_up: Callable[[], None] = lambda: None  # its server's way to drop all clients
        self.busy_until = -float("inf")
        self.configure()
        self.power_on()

    @classmethod
    def variants(cls) -> Iterator[dict[str, str]]:
        """`emulator:` mappings that each change one choice, and that a driver must cope with."""
        for key, field in cls.config_type.model_fields.items():
            if key in cls.config_type.mishaps:
                continue
            if field.annotation is bool:
                yield {key: str(not field.default).lower()}
            elif get_origin(field.annotation) is Literal:
                choices = get_args(field.annotation)
                yield from ({key: choice} for choice in choices if choice != field.default)

    def configure(self) -> None:  # noqa: B027
        """Work out, once, what kind of unit this is."""

    @abstractmethod
    def power_on(self) -> None:
        """Take the state in which the instrument wakes."""

    @abstractmethod
    def answer(self, request: bytes, session: Session) -> bytes:
        """Carry out one request. The reply is empty if there is none."""

    def take_request(self, received: bytearray) -> bytes | None:
        """Remove the first whole request from `received`, if there is one yet."""
        end = received.find(self.terminator)
        if end < 0:
            return None
        request = bytes(received[:end])
        del received[: end + len(self.terminator)]
        return request

    def leave(self, session: Session) -> None:  # noqa: B027
        """Hear that a client has gone."""

    def garble(self, reply: bytes) -> bytes:
        """Line noise. It spares a binary block's payload, where no client could notice it."""
        return self._with_noise(reply, 0, reply.find(b"#") + 1 or len(reply.rstrip(b"\r\n")))

    def inject(self, kind: str, after: int = 0, count: int = 1) -> None:
        """Let `after` replies through, then spoil the next `count`."""
        with self.clock.lock:
            self.faults.inject(kind, after, count)

    def clear_faults(self) -> None:
        """Forget injected faults that have not struck yet."""
        with self.clock.lock:
            self.faults.clear()

    @property
    def delivered(self) -> Counter[str]:
        """How many faults of each kind have struck."""
        with self.clock.lock:
            return self.faults.delivered.copy()

    def kill(self) -> None:
        """Pull the cable: nothing is heard or answered until `revive`. The light stays as it is."""
        with self.clock.lock:
            self.dead = True
            self.hang_up()

    def revive(self) -> None:
        self.dead = False

    def reboot(self) -> None:
        with self.clock.lock:
            self.hang_up()
            self.reset_twin()
            self.power_on()

    def reset_twin(self) -> None:
        for setting, value in POWER_ON[self.twin.role].items():
            self.wake_with(setting, value)
        self.busy_until = -float("inf")

    def wake_with(self, setting: str, value: Any) -> None:
        """Give the twin a value that no client sent, which therefore costs no `latency`."""
        self.twin.set_points[setting] = value
        self.twin.path.change((self.name, setting), value, self.part.settle)

    def apply(self, setting: str, value: Any) -> None:
        """Pass a setting to the twin, and be busy for as long as that settles."""
        self.twin.set(setting, value)
        if value is not False:
            self.busy_until = self.clock.now() + self.part.settle

    def switch(self, setting: str, on: bool) -> None:
        if on != self.twin.get(setting):
            self.apply(setting, on)

    @property
    def busy(self) -> bool:
        return self.clock.now() < self.busy_until

    def driver_options(self, schema: type[Section]) -> Any:
        """Those of the driver's options that say how the instrument itself is set up."""
        options = self.part.options
        known = {key: options[key] for key in schema.model_fields if key in options}
        return self._validate(schema, "options", known)

    def misconfigured(self, key: str, message: str) -> InputError:
        return InputError(f"instruments.{self.name}.{key}: {message}")

    def _validate(self, schema: type[Section], key: str, entries: dict[str, Any]) -> Any:
        try:
            return schema.model_validate(entries)
        except ValidationError as error:
            path, message = next(explain(error))
            raise self.misconfigured(".".join((key, *path)), message) from None

    def _with_noise(self, reply: bytes, start: int, stop: int) -> bytes:
        noisy, draw = bytearray(reply), self.faults.random
        for _ in range(draw.randint(1, 3)):
            noisy[draw.randrange(start, max(stop, start + 1))] = draw.randrange(0x80, 0x100)
        return bytes(noisy)
