"""The FIR bank: its gateware, its wire protocol and its driver."""
