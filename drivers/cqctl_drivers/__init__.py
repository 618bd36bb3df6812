"""The serial, ZeroMQ and Modbus drivers, and the links, codecs and dialogues that they share."""
