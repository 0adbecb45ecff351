// A 3 Mbaud serial port on the pins of the compiled Verilog, for fir_gateware.py.
#include "bank.cpp"

static cxxrtl_design::p_fir__bank bank;
static const double BIT = 25.0 / 3.0;  // clock cycles

// Sends a request and collects the reply's frame. Returns its size, and adds to `cycles`.
extern "C" long exchange(const uint8_t *request, long size, uint8_t *reply, long *cycles) {
    long heard = 0, flags = 0, start = -1, bit = 0, byte = 0, cycle = 0;
    for (; flags < 2 && cycle < 25000000; cycle++) {
        long sent = cycle / BIT;
        bank.p_rx.set<bool>(sent >= 10 * size || (request[sent / 10] << 1 | 512) >> sent % 10 & 1);
        bank.p_clk.set(false);
        bank.step();
        bank.p_clk.set(true);
        bank.step();
        bool level = bank.p_tx.get<bool>();
        if (start < 0 && !level) {
            start = cycle, bit = 0, byte = 0;
        } else if (start >= 0 && cycle >= start + (bit + 1.5) * BIT) {
            byte |= level << bit;
            if (++bit == 9) {
                flags += (reply[heard++] = byte) == 0x7E;
                start = -1;
            }
        }
    }
    *cycles += cycle;
    return heard;
}
