"""MySQL and MariaDB, which milkrun only reads."""
