"""Code that is sent to a node and runs there. It needs Python 3.8, and nothing installed."""
