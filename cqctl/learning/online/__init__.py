"""The papers' learning from one transition at a time: the updates of Q, and grid refinement."""
