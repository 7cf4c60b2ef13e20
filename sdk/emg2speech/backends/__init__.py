"""Each engine gives a runner for each stage of a bundle."""
