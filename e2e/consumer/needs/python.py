#!/usr/bin/env python3
"""A test whose rule finds it by name."""

print("python ran")
