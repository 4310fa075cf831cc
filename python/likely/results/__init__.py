"""The interface that every likelihood fit shares, and how results are shown."""
