"""What can be learnt about a kernel and its launch from their source, without running either."""
