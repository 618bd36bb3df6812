"""The config's expressions: what they may say, and the machine that evaluates them."""
