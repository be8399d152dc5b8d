"""`mtdepth demo`, and the synthetic street that it trains on."""
