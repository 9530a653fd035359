"""One file for each check. `catalogue` finds them; `check` says what a check is."""
