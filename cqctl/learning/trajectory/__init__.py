"""Q's look-ahead: a trajectory that is optimised on the model, with Q as its guide and V as its end cost."""
