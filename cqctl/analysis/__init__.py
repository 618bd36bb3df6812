"""Work away from the tick: probing, solving, training, evaluating, replaying and exporting."""
