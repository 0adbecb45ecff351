"""The shipped FIR bank's link, as far as plans and commands need it. See docs/fir-bank.md."""

UART_DRIVER = "fir-uart"
MIN_BAUD, MAX_BAUD = 115_200, 3_000_000
REQUEST_BYTES = 4096
REQUEST_OVERHEAD = 12  # header and CRC
REPLY_BYTES = 32_768  # of sums, at most, that the driver asks for at once
TERM_BYTES = 5
TERM_TIME = 160e-9
