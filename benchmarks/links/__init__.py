"""The serial and ZeroMQ drivers, each beside a baseline from the same run."""
