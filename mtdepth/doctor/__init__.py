"""`mtdepth doctor`: what is installed, what is wrong, and how fast this machine trains."""
