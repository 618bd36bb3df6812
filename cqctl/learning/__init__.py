"""Grid, update rules, policy, model and planner: arrays in, arrays out."""
