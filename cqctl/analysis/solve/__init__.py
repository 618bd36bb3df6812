"""The reference Q of a known plant: the fixed point of the papers' operator P_h^k."""
