"""The core of both products: networks, their data, training and scoring."""
