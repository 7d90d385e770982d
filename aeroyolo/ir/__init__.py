"""What every stage and target shares: the graph, the integer graph, the card and their checks."""
