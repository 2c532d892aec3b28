"""Many copies of one loop, and the threads that run them."""
