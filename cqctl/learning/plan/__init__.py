"""From the model to Q: transitions between vertices, and sweeps over them."""
