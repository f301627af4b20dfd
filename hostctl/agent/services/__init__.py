"""The life of one service on its host: guard, start, proof, observation, drain and stop."""
