"""Codecs: what the bytes of one message mean. None of them does any I/O."""
