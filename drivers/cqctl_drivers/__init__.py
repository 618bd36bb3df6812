"""Serial and ZeroMQ drivers, and the codecs that they share."""
