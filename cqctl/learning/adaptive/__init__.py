"""The papers' methods beyond the plain updates: grid refinement, its error estimate, and iFAPP-Q."""
