"""From estimates to a `Document`: all sentences, table views and charts."""
