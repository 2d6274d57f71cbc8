"""A linear structural equation model with cycles, latent variables and measurement error."""
