"""Maximum likelihood: how fits reach their data, find their maximum and report it."""
