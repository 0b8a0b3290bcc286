"""Steps that rebalance the classes in feature space."""
