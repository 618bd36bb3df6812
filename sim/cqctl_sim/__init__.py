"""Simulated plants, their imperfections and servers, and the sim and gym drivers."""
