"""The `_meta` of a result of `show_result`, which tells the view in the chat how to display that result.

The view reads the data from the result's own text. So `_meta` has no copy of it, and names only the fields that the
redacted result has.
"""
