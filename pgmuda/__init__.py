"""From a factorization to its bound, its Pyro code, its diagram and a trained model."""
