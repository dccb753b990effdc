"""Hands Cinder's RBD migrations to a poolshift coordinator."""
