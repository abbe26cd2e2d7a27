"""Any database that SQLAlchemy reaches, which milkrun only reads."""
