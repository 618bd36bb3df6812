"""The learnt policy, for use without cqctl."""
