"""An authorization server that uses the app's own login. Only `settings` and `addresses` work without the extra."""
