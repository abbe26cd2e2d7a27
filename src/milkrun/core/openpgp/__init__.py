"""OpenPGP, by GnuPG. Sequoia has a wheel that needs no program, but it reads neither bzip2 nor OCB packets."""
