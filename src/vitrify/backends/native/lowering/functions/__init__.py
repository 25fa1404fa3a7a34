"""Regions that become functions of their own."""
