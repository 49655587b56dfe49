"""What the cockpit draws of a run: the fault, the die, the patch and its speed."""
