usable_levels: int
version: str
