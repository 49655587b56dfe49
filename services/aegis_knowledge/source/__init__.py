"""What can be said of a target from its text alone, in a fixed vocabulary that holds none of that text."""
