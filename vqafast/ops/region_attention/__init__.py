"""UpDn's attention over image regions."""
