"""From a formula and rows to the blocks of a design."""
