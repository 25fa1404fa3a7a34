"""Runs a program op by op."""
