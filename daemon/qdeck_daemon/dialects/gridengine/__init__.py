"""Grid Engine's commands, as Son of Grid Engine 8.1.9 has them."""
