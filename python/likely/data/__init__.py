"""From the user's arrays, frames and formulas to the rows that the core reads."""
