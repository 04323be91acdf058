"""The typed specs. Each key is documented where it is declared, and docs/ lists them all."""
