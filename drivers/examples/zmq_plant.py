"""A motor that speaks the native protocol. Usage: python zmq_plant.py tcp://127.0.0.1:5555"""

import math
import sys
from time import monotonic

import zmq

socket = zmq.Context().socket(zmq.ROUTER)
socket.bind(sys.argv[1])
speed, volts, expires_at = 0.0, 0.0, math.inf
count, sampled, sampled_at, moved_at = 0, "", 0.0, monotonic()

while True:
    *peer, line = socket.recv_multipart() if socket.poll(5) else [b""]
    now = monotonic()
    speed += (10 * volts - speed) * (1 - math.exp((moved_at - now) / 0.2))  # your rig goes here
    moved_at = now
    if now >= expires_at:
        volts = 0.0  # the safe output
    match line.decode().replace("volts=", "").split():
        case ["hello", sequence]:
            socket.send_multipart([*peer, f"plant {sequence} actions=volts can=act".encode()])
        case ["get", sequence]:
            count, sampled, sampled_at = count + 1, sequence, now
            socket.send_multipart([*peer, f"sample {sequence} {count} speed={speed}".encode()])
        case ["act", sequence, ms, value] if sequence == sampled and now < sampled_at + int(ms) / 1000:
            volts, expires_at = float(value), sampled_at + int(ms) / 1000
        case ["safe", value]:
            volts, expires_at = float(value), math.inf
