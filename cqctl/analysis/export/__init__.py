"""The learnt policy and the recordings, for use without cqctl."""
