"""What the plant has shown: samples on their way out of the tick, and the dataset that keeps them."""
