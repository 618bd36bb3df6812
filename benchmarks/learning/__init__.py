"""How much plant time learning takes. See docs/learning.md."""
