"""Model families for fits: free functions, neural networks, named black holes, an action."""
