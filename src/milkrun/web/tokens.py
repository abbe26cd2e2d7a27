"""Tokens. The settings hold only their hashes, so no file, variable or command task has a token to give away."""

import hashlib
import secrets


def new_token() -> str:
    return secrets.token_hex(24)


def hash_of(token: str) -> str:
    # A slow hash protects a guessable password. These are random, and a script sends one with every request.
    return "sha256:" + hashlib.sha256(token.encode(errors="surrogateescape")).hexdigest()


def matches(token: str, token_hash: str) -> bool:
    return secrets.compare_digest(hash_of(token), token_hash)
