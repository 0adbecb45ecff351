"""Reading and writing the registers of an OIF ITLA."""

from . import itla_frames as frames
from .base import Driver
from .itla_frames import Reply, Status

_NOP, _TEXT_DATA = 0x00, 0x0B
# Shifted by any number of bytes, a read of this register is a harmless read of another. That is
# not so for all: a read of 0x50 shifted by one is still a sound read of 0x50.
_PROBE = 0x52
_NO_SUCH_REGISTER = 1
_NOT_YET = (4, 5)  # an operation is pending, or the laser is initialising
_REASONS = {
    1: "no such register",
    2: "the register is read-only",
    3: "value out of range",
    6: "bad extended address",
    7: "the extended address is read-only",
    8: "general failure",
    9: "the output is on",
    10: "invalid configuration",
}
_SILENCE = 0.03  # wall seconds in which a completed frame is answered
_PAUSE, _POLLS = 0.25, 480
_LONGEST_TEXT = 256


class ItlaRegisters(Driver):
    terminator = b""

    def align(self) -> None:
        """Prove that both ends agree on where frames start, and that no late reply is left."""
        link = self.link
        for _ in range(3):
            if all(frames.decode(self._swap(register), register) for register in (_NOP, _PROBE)):
                return
            link.discard(_SILENCE)
            for _ in range(4):  # single zeros complete whatever the laser has half received
                link.write(b"\0", "NOP")
                if link.discard(_SILENCE):
                    break
        raise link.fault("does not answer in ITLA frames", "check its address and options.baud")

    def read(self, register: int) -> int:
        # Four bits of checksum let one random corruption in sixteen through.
        return self.link.steady(f"register {register:#04x}", lambda: self._access(register).data)

    def has(self, register: int) -> bool:
        """Whether this unit implements an optional register."""
        return self.link.steady(
            f"presence of {register:#04x}",
            lambda: (
                self._transact(register).status != Status.ERROR
                or self._reason() != _NO_SUCH_REGISTER
            ),
        )

    def read_text(self, register: int) -> str:
        def fetch() -> bytes:
            status, count = self._access(register)
            if status != Status.TEXT or count > _LONGEST_TEXT:
                raise self.link.nonsense(f"status {status}, data {count}")
            words = (self._access(_TEXT_DATA).data for _ in range((count + 1) // 2))
            return b"".join(word.to_bytes(2, "big") for word in words)[:count]

        text = self.link.steady(f"register {register:#04x}", fetch)
        return text.partition(b"\0")[0].decode("ascii", "replace").strip()

    def write(self, register: int, value: int) -> None:
        self._access(register, value)
        held, name = self.read(register), f"register {register:#04x}"
        problem = None if held == value & 0xFFFF else f"holds {held} in {name}, not {value}"
        self.link.require(name, problem, "check its interlock, and this unit's range")

    def wait_until_idle(self) -> None:
        def idle() -> bool:
            status, data = self._transact(_NOP)
            return status == Status.OK and not data >> 8

        self.wait_until(idle, "settle", _PAUSE, _POLLS)

    def _access(self, register: int, value: int | None = None) -> Reply:
        for _ in range(_POLLS):
            reply = self._transact(register, value)
            if reply.status != Status.ERROR:
                return reply
            reason = self._reason()
            if not reason:
                raise self.link.nonsense("an error with no cause")
            if reason not in _NOT_YET:
                raise self.error(
                    f"refused register {register:#04x} ({_REASONS.get(reason, f'code {reason}')})",
                    "check the value against this unit's range, and tune with the emission off",
                )
            self.link.pause(_PAUSE)
        raise self.error(f"stayed busy for {_PAUSE * _POLLS:g} s", "switch its supply off and on")

    def _reason(self) -> int:
        return self._transact(_NOP).data & 0x0F

    def _transact(self, register: int, value: int | None = None) -> Reply:
        frame = self._swap(register, value)
        reply = frames.decode(frame, register)
        if reply is None:
            raise self.link.nonsense(frame.hex(" "))
        return reply

    def _swap(self, register: int, value: int | None = None) -> bytes:
        with self.link.exchange():
            self.link.write(frames.encode(register, value), f"register {register:#04x}")
            return self.link.read_bytes(4)
