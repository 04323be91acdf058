"""Tables from files and the hub, split into train, validation and test."""
