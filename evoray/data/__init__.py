"""Tables from files and the hub, cut into train, validation and test."""
