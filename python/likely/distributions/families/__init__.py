"""The distributions themselves: their parameters, moments, quantiles and samples."""
