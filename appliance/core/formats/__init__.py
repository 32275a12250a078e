"""Parsers and writers for the formats that several packages use."""
