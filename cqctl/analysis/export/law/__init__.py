"""The frozen look-ahead as C. Each template follows the module of cqctl.learning that it names."""
