"""Links: whole messages in and out, over a serial port or ZeroMQ, never waiting past a deadline."""
