"""What follows a fit: tests, intervals, residuals and effects."""
